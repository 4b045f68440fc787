// A CSV file from MinIO to MinIO: locally, on two Spark workers, and by Spark's own job. docs/performance.md has the method.
import { once } from "node:events";
import { createReadStream, mkdtempSync, rmSync, statSync, writeFileSync } from "node:fs";
import { type AddressInfo, connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { mavenJars } from "../scripts/services/install.js";
import { PASSWORD, USER } from "../scripts/services/server.js";
import { sparkHome } from "../scripts/services/servers.js";
import { Services } from "../scripts/services/services.js";
import { SparkConnection } from "../src/clients/spark-connect.js";
import type { Receipt } from "../src/index.js";
import { readSettings } from "../src/schema/settings/settings.js";
import { openStore } from "../src/storage/stores/open-store.js";
import { JOBS } from "./jobs.js";
import { HARVESTER, measure, printHeader, printRow, quickestOf, type Usage } from "./measure.js";
import { OPTIONS } from "./options.js";
import { generate, WORKLOADS } from "./workloads.js";

/** Only Spark's own job needs these. The versions go with the Hadoop inside this Spark. */
const S3A_JARS = [
  "org.apache.hadoop:hadoop-aws:3.4.2",
  "software.amazon.awssdk:bundle:2.29.52",
  "software.amazon.s3.analyticsaccelerator:analyticsaccelerator-s3:1.2.1",
];
const COLUMNS =
  "id BIGINT, meter STRING, site STRING, day STRING, ts STRING, kwh DECIMAL(9, 2), voltage INT, price DECIMAL(9, 4), " +
  "estimated BOOLEAN, tariff STRING, quality INT, note STRING";
/** The filter and the transform of bench/jobs.ts. */
const SELECTION =
  "SELECT id, meter, upper(site) AS site, ts AS at, kwh * price AS cost FROM input WHERE kwh > 250 AND NOT estimated";
const STEPS = { ...JOBS.filter!.steps, ...JOBS.transform!.steps };
const INBOX = "harvester-bench";
/** The smaller file has this share of the rows. */
const SMALL_SHARE = 0.25;

interface Run extends Usage {
  written: number;
  tasks: number;
  receivedBytes: number;
}

const root = mkdtempSync(join(tmpdir(), "harvester-bench-"));
const services = new Services(join(root, "servers"));
let receivedBytes = 0;

/** Forwards to a server's URL, and counts the bytes of its replies in `receivedBytes`. */
async function counted(address: string): Promise<string> {
  const url = new URL(address);
  const { hostname: host, port } = url;
  const proxy = createServer({ noDelay: true }, (client) => {
    const server = connect({ host, port: Number(port), noDelay: true });
    server.on("data", (bytes) => (receivedBytes += bytes.length));
    client.on("error", () => server.destroy()).pipe(server);
    server.on("error", () => client.destroy()).pipe(client);
  });
  await once(proxy.listen(0, "127.0.0.1").unref(), "listening");
  url.port = String((proxy.address() as AddressInfo).port);
  return url.href;
}

try {
  mavenJars(S3A_JARS, join(sparkHome(), "jars"));
  await services.up("minio");
  await services.up("spark");
  await compare(services.settings());
} finally {
  await services.down("spark");
  await services.down("minio");
  rmSync(root, { recursive: true, force: true });
}

async function compare(env: Record<string, string>): Promise<void> {
  const settings = readSettings(env);
  const store = await openStore(settings.store);
  const inbox = store.bucket(INBOX)!;
  const spark = new SparkConnection(settings.spark!);
  // Only the run's own process goes through the counting proxies.
  const onSpark = {
    ...env,
    HARVESTER_MINIO_URL: await counted(env.HARVESTER_MINIO_URL!),
    HARVESTER_SPARK_URL: await counted(env.HARVESTER_SPARK_URL!),
    HARVESTER_SPARK_MINIO_URL: env.HARVESTER_MINIO_URL,
  };

  async function upload(rows: number): Promise<number> {
    const path = join(root, "input.csv");
    generate(WORKLOADS.narrow, path, Math.ceil(rows), OPTIONS.seed);
    const { size } = statSync(path);
    await inbox.put("input.csv", createReadStream(path));
    rmSync(path);
    return size;
  }

  /** Each task is one job. */
  async function lastJobId(): Promise<number> {
    const get = async <T>(path: string): Promise<T[]> =>
      (await fetch(`${env.TEST_SPARK_UI_URL}/api/v1/applications${path}`)).json() as Promise<T[]>;
    const [application] = await get<{ id: string }>("");
    return (await get<{ jobId: number }>(`/${application!.id}/jobs`))[0]?.jobId ?? -1;
  }

  async function harvest(engine: "local" | "spark"): Promise<Run> {
    const config = join(root, "config.json");
    const source = { type: "very-large-file", format: "csv", engine };
    writeFileSync(config, JSON.stringify({ id: "bench", source, ...STEPS }));
    await store.removeAll("");
    const jobBefore = await lastJobId();
    receivedBytes = 0;
    const usage = await measure([...HARVESTER, "run", config, "--json"], engine === "spark" ? onSpark : env);
    const { counts, notices } = JSON.parse(usage.stdout) as Receipt;
    if (notices.some(({ code }) => code === "SPARK_NOT_USED")) throw new Error("the file was converted locally");
    return { ...usage, written: counts.written, tasks: (await lastJobId()) - jobBefore, receivedBytes };
  }

  async function sparksOwnJob(): Promise<{ wall: number }> {
    await store.removeAll("");
    const started = performance.now();
    await spark.query(
      `CREATE OR REPLACE TEMP VIEW input (${COLUMNS}) USING csv OPTIONS (path 's3a://${INBOX}/input.csv', header true)`,
    );
    await spark.query(`INSERT OVERWRITE DIRECTORY 's3a://${store.s3!.bucket}/own' USING json ${SELECTION}`);
    return { wall: (performance.now() - started) / 1000 };
  }

  async function countOwnJobsRecords(): Promise<number> {
    return Number(await spark.query(`SELECT string(count(*)) FROM text.\`s3a://${store.s3!.bucket}/own\``));
  }

  try {
    await Promise.all([store.prepare(), inbox.prepare()]);
    await spark.configure({
      "fs.s3a.endpoint": env.HARVESTER_MINIO_URL!,
      "fs.s3a.endpoint.region": "us-east-1",
      "fs.s3a.path.style.access": "true",
      "fs.s3a.access.key": USER,
      "fs.s3a.secret.key": PASSWORD,
      // It renames less, and each rename is a copy on S3.
      "mapreduce.fileoutputcommitter.algorithm.version": "2",
    });

    // The smaller file also ships the engine, and warms up Java for both of Spark's jobs.
    const smallBytes = await upload(OPTIONS.sparkRows * SMALL_SHARE);
    const first = await harvest("spark");
    const small = await harvest("spark");
    await sparksOwnJob();

    const bytes = await upload(OPTIONS.sparkRows);
    const runs = { local: [] as Run[], spark: [] as Run[], own: [] as { wall: number }[] };
    for (let round = 0; round < OPTIONS.repeats; round++) {
      runs.local.push(await harvest("local"));
      runs.spark.push(await harvest("spark"));
      runs.own.push(await sparksOwnJob());
    }
    const written = new Set([...runs.local, ...runs.spark].map((run) => run.written)).add(await countOwnJobsRecords());
    if (written.size > 1) throw new Error(`the jobs wrote different numbers of records: ${[...written].join(", ")}`);

    const local = quickestOf(runs.local)!;
    const large = quickestOf(runs.spark)!;
    const own = quickestOf(runs.own)!;
    const speed = (wall: number): string => `${(local.wall / wall).toFixed(2)}×`;
    const verdict = large.wall <= 2 * local.wall && large.wall < own.wall ? "target" : "misses";
    printHeader([
      `${megabytes(bytes)} of CSV with \`filter\` and \`transform\``,
      "Wall",
      "Speed beside the local engine",
    ]);
    printRow(["The local engine", seconds(local.wall), speed(local.wall)]);
    printRow([
      "Harvester on Spark",
      seconds(large.wall),
      `${speed(large.wall)} (${verdict} 0.5×, and ahead of Spark's job)`,
    ]);
    printRow(["Spark's own job", seconds(own.wall), speed(own.wall)]);

    printHeader(["The run's own process", "Wall", "Tasks", "CPU", "Received", "Peak memory"]);
    printOwnProcess(`${megabytes(smallBytes)}, shipping the engine and Node`, first);
    printOwnProcess(megabytes(smallBytes), small);
    printOwnProcess(megabytes(bytes), large);
  } finally {
    await spark.close();
    store.close();
  }
}

function printOwnProcess(title: string, { wall, tasks, cpu, receivedBytes, peakMb }: Run): void {
  printRow([
    title,
    seconds(wall),
    tasks,
    seconds(cpu),
    `${(receivedBytes / 1e6).toFixed(2)} MB`,
    `${peakMb.toFixed(0)} MB`,
  ]);
}

function seconds(time: number): string {
  return `${time.toFixed(2)} s`;
}

function megabytes(bytes: number): string {
  return `${Math.round(bytes / 1e6).toLocaleString("en")} MB`;
}
