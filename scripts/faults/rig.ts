import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { Attempt, type Ending } from "./attempt.js";
import { Backend } from "./backend.js";
import { finalFindings, finding, midwayFindings, type Truth } from "./checker.js";
import type { Case } from "./plan.js";
import { TcpProxy } from "./proxy.js";
import { isSound, jsonOf, type Row, rowOf } from "./rows.js";
import { type OpenSource, SOURCES } from "./sources.js";
import { folderStore, type PlainStore, s3Store, SmallDisk } from "./stores.js";

export const LEASE_MS = 2000;
const POLLING_MS = 6000;
/** The setting that holds each S3 server's address. */
const S3_URLS = { minio: "HARVESTER_MINIO_URL", seaweedfs: "TEST_SEAWEEDFS_URL" };

export interface Ground {
  root: string;
  servers: Record<string, string>;
  restart(server: string): Promise<void>;
  /** A way in which `broken-commit.js` is to break Harvester. */
  breaks?: string;
}

/** One case's pipeline, with its source, store and backend. */
export class Rig {
  disk?: SmallDisk;
  private readonly batches: Row[][] = [];
  private readonly former: Row[] = [];
  private readonly jobs: string[] = [];
  private readonly sourceProxies: Record<string, TcpProxy> = {};
  private readonly ownProxies: TcpProxy[] = [];
  private readonly faults: string[] = [];
  private readonly folder: string;
  private readonly id: string;
  private store!: PlainStore;
  private backend!: Backend;
  private source!: OpenSource;

  private constructor(
    readonly plan: Case,
    private readonly ground: Ground,
  ) {
    this.folder = mkdtempSync(join(ground.root, `case-${plan.number}-`));
    this.id = basename(this.folder).toLowerCase();
  }

  static async open(plan: Case, ground: Ground): Promise<Rig> {
    const rig = new Rig(plan, ground);
    const { id, folder } = rig;
    const { servers } = ground;
    const disk = join(folder, "disk");
    mkdirSync(disk);
    if (plan.faults.some(({ kind }) => kind === "full-disk")) rig.disk = new SmallDisk(disk);
    const storeUrl = plan.store === "folder" ? undefined : servers[S3_URLS[plan.store]]!;
    const store = (rig.store = storeUrl === undefined ? folderStore(disk, id) : await s3Store(storeUrl, id));
    const backend = (rig.backend = await Backend.open(servers, id, plan.queues));
    const behindProxy = async (name: string, port: number): Promise<number> =>
      (rig.sourceProxies[name] = await TcpProxy.open(port, name === "kafka")).port;
    rig.source = await SOURCES[plan.source]!.open({ id, folder, servers, store, storeUrl, backend, behindProxy });
    return rig;
  }

  /** Gives the source new rows. A source of files also gets a new version of the one that `share` picks, if any. */
  async grow(share: number): Promise<void> {
    const { rowsABatch, replaces, isOneFile } = SOURCES[this.plan.source]!;
    const put = async (batch: number, version: number): Promise<void> => {
      const rows = Array.from({ length: rowsABatch }, (_, i) => rowOf(batch * rowsABatch + i + 1, version));
      await this.source.add(rows, batch);
      this.former.push(...(isOneFile ? this.batches.flat() : (this.batches[batch] ?? [])));
      this.batches[batch] = rows;
    };
    const count = this.batches.length;
    if (replaces && share < 0.5 && count > 0) await put(Math.floor(share * 2 * count), count + 1);
    await put(count, 1);
  }

  /** Sets up the next run. */
  async submit(polls = false): Promise<void> {
    const { config } = this.source;
    const polling = polls && { ...SOURCES[this.plan.source]!.polling, end_date: new Date(Date.now() + POLLING_MS) };
    const job = { id: this.id, ...config, source: { ...config.source, ...polling } };
    if (this.plan.via === "command") return writeFileSync(join(this.folder, "config.json"), JSON.stringify(job));
    const correlation_id = `job-${this.jobs.length + 1}`;
    await this.backend.submit({ ...job, correlation_id });
    this.jobs.push(correlation_id);
  }

  /** Each process has its own way to the store and the broker, so that one can be cut off while its rival is not. */
  async start(): Promise<Attempt> {
    const { servers, breaks } = this.ground;
    const env: Record<string, string> = {
      ...this.store.env,
      ...this.source.env,
      HARVESTER_LEASE: `${LEASE_MS}ms`,
      HARVESTER_ALLOW_HOSTS: "127.0.0.1",
      TMPDIR: join(this.folder, "disk"),
      ...(breaks && {
        BREAK: breaks,
        NODE_OPTIONS: `--import ${pathToFileURL(join(import.meta.dirname, "broken-commit.js")).href}`,
      }),
    };
    const proxies = { ...this.sourceProxies };
    const through = async (name: string, address: string): Promise<string> => {
      const url = new URL(address);
      this.ownProxies.push((proxies[name] = await TcpProxy.open(Number(url.port))));
      return Object.assign(url, { port: proxies[name].port }).href;
    };
    env.HARVESTER_RABBITMQ_URL = await through("rabbitmq", this.backend.url);
    const { store } = this.plan;
    if (store !== "folder") env.HARVESTER_MINIO_URL = await through(store, servers[S3_URLS[store]]!);
    return new Attempt(
      this.plan.via === "job" ? ["worker"] : ["run", "--json", join(this.folder, "config.json")],
      env,
      proxies,
    );
  }

  /** Waits for a command's end. A worker is stopped once every job has had its final feedback. */
  async finish(attempt: Attempt): Promise<Ending> {
    while (this.plan.via === "job" && attempt.isAlive) {
      // The broker may be restarting.
      await this.backend.collect().catch(() => undefined);
      if (this.jobs.every((job) => this.receiptOf(job))) break;
      await sleep(50);
    }
    attempt.onTurn = this.plan.via === "job" ? undefined : attempt.onTurn;
    if (this.plan.via === "job") attempt.signal("SIGTERM");
    const ending = await attempt.ended;
    if (attempt.hasHung) this.faults.push(`a process hung: ${ending.stderr.slice(-1000)}`);
    const [crash] = /.*"INTERNAL".*|^.*\n\s+at .*(\n.*)?/m.exec(ending.stdout + ending.stderr) ?? [];
    if (crash) this.faults.push(`an error of Harvester's own: ${crash.slice(0, 1000)}`);
    return ending;
  }

  /** The errors in the receipt of the last job, or of this command. */
  errorsOf({ stdout, stderr }: Ending): unknown[] {
    const receipt =
      this.plan.via === "job" ? this.receiptOf(this.jobs.at(-1)!) : (JSON.parse(stdout || "null") as unknown);
    return (receipt as { errors: unknown[] } | undefined)?.errors ?? [`no receipt: ${stderr.slice(-1000)}`];
  }

  async midwayFindings(): Promise<string[]> {
    return [...this.faults.splice(0), ...midwayFindings(this.truth(), await this.store.read(`harvest/${this.id}/`))];
  }

  async finalFindings(): Promise<string[]> {
    const { id, store, backend, jobs } = this;
    await backend.collect();
    const harvest = await store.read(`harvest/${id}/`);
    const rejected = await store.read(`rejected/${id}/`);
    const log = await store.read(`state/${id}/log/`);
    const staging = await store.read(`staging/${id}/`);
    const truth = this.truth();
    return [
      ...this.faults,
      ...finalFindings(truth, { harvest, rejected, log, feedback: backend.feedback, jobs }),
      ...finding(
        "left in staging",
        [...staging.keys()].filter((key) => !key.includes("lease")),
      ),
      ...((await this.source.findings?.(truth.current)) ?? []),
    ];
  }

  async close(): Promise<void> {
    for (const proxy of [...Object.values(this.sourceProxies), ...this.ownProxies]) proxy.close();
    this.source.close?.();
    this.disk?.unmount();
    await this.backend.close();
  }

  private receiptOf(job: string): unknown {
    return this.backend.feedback.find(({ type, data }) => type === "run.finished" && data.correlation_id === job)?.data;
  }

  private truth(): Truth {
    const rows = this.batches.flat();
    // A document is stored whatever it says.
    const isKept = (row: Row): boolean => this.plan.source === "documents" || isSound(row);
    return {
      current: rows.filter(isKept).map(jsonOf),
      former: this.former.map(jsonOf),
      rejects: rows.filter((row) => !isKept(row)).map(({ id }) => id),
    };
  }
}
