import { randomUUID } from "node:crypto";
import * as grpc from "@grpc/grpc-js";
import { tableFromIPC } from "@uwdata/flechette";
import protobuf from "protobufjs";
import { HarvesterError } from "../lib/problem.js";
import type { SparkSettings } from "../schema/settings/settings.js";

// The few messages of Spark Connect that are used, with only the fields that are used.
const { root } = protobuf.parse(`
  syntax = "proto3";
  message User { string userId = 1; }
  message Source { string format = 1; optional string schema = 2; map<string, string> options = 3; repeated string paths = 4; }
  message Read { Source source = 2; }
  message Sql { string query = 1; }
  message Relation { Read read = 2; Sql sql = 10; }
  message Write { Relation input = 1; string format = 2; string path = 3; int32 mode = 5; map<string, string> options = 9; }
  message View { Relation input = 1; string name = 2; bool replace = 4; }
  message Command { Write write = 2; View view = 3; }
  message Plan { Relation root = 1; Command command = 2; }
  message ExecutePlan { string sessionId = 1; User user = 2; Plan plan = 3; }
  message Batch { bytes data = 2; }
  message PlanReply { Batch batch = 2; }
  message Pair { string key = 1; string value = 2; }
  message Pairs { repeated Pair pairs = 1; }
  message Operation { Pairs set = 1; }
  message Config { string sessionId = 1; User user = 2; Operation operation = 3; }
  message Interrupt { string sessionId = 1; User user = 2; int32 type = 4; }
  message ReleaseSession { string sessionId = 1; User user = 2; }
`);
const SERVICE = "/spark.connect.SparkConnectService/";
const ERROR_IF_EXISTS = 3;
const INTERRUPT_ALL = 1;
const CALL_TIMEOUT_MS = 30_000;

export interface SparkSource {
  format: string;
  paths: string[];
  schema?: string;
  options: Record<string, string>;
}

/** One session on a Spark Connect server. */
export class SparkSession {
  private readonly client: grpc.Client;
  private readonly metadata = new grpc.Metadata();
  private readonly session = { sessionId: randomUUID(), user: { userId: "harvester" } };
  private reached = false;

  /** `secrets` are kept out of errors. */
  constructor(
    private readonly settings: SparkSettings,
    private readonly signal?: AbortSignal,
    private readonly secrets: string[] = [],
  ) {
    const credentials = settings.useSsl ? grpc.credentials.createSsl() : grpc.credentials.createInsecure();
    // A job may be silent for hours, so only pings can tell that the server has gone.
    const options = { "grpc.max_receive_message_length": -1, "grpc.keepalive_time_ms": 360_000 };
    this.client = new grpc.Client(settings.address, credentials, options);
    if (settings.token) this.metadata.set("authorization", `Bearer ${settings.token}`);
  }

  async configure(settings: Record<string, string | number | boolean>): Promise<void> {
    const pairs = Object.entries(settings).map(([key, value]) => ({ key, value: String(value) }));
    await this.call("Config", { operation: { set: { pairs } } });
    this.reached = true;
  }

  /** Names a source or a query for later queries. */
  async view(name: string, of: SparkSource | string): Promise<void> {
    const input = typeof of === "string" ? { sql: { query: of } } : { read: { source: of } };
    await this.drain({ command: { view: { input, name, replace: true } } });
  }

  /** The query's rows, as objects. They cross as JSON, so integers must stay below 2^53. */
  async *rows<Row>(query: string): AsyncGenerator<Row> {
    for await (const { batch } of this.execute({
      root: { sql: { query: `SELECT to_json(struct(*)) FROM (${query})` } },
    })) {
      if (!batch) continue;
      for (const json of tableFromIPC(new Uint8Array(batch.data)).getChildAt(0))
        yield JSON.parse(json as string) as Row;
    }
  }

  async all<Row>(query: string): Promise<Row[]> {
    const rows: Row[] = [];
    for await (const row of this.rows<Row>(query)) rows.push(row);
    return rows;
  }

  /** Writes the query's one column as lines, into a new folder. */
  async writeLines(query: string, path: string, options: Record<string, string>): Promise<void> {
    await this.drain({
      command: { write: { input: { sql: { query } }, format: "text", path, mode: ERROR_IF_EXISTS, options } },
    });
  }

  /** Cancels whatever still runs, and frees the session. */
  async close(): Promise<void> {
    if (this.reached) {
      await this.call("Interrupt", { type: INTERRUPT_ALL }).catch(() => undefined);
      await this.call("ReleaseSession", {}).catch(() => undefined);
    }
    this.client.close();
  }

  private async drain(plan: object): Promise<void> {
    for (const replies = this.execute(plan); !(await replies.next()).done;);
  }

  private async *execute(plan: object): AsyncGenerator<{ batch?: { data: Uint8Array } }> {
    this.signal?.throwIfAborted();
    const decode = (bytes: Buffer): object => root.lookupType("PlanReply").decode(bytes);
    const stream = this.client.makeServerStreamRequest(
      `${SERVICE}ExecutePlan`,
      this.encoder("ExecutePlan"),
      decode,
      { plan },
      this.metadata,
    );
    const cancel = (): void => stream.cancel();
    this.signal?.addEventListener("abort", cancel);
    try {
      yield* stream;
    } catch (error) {
      this.signal?.throwIfAborted();
      throw this.failure(error as grpc.ServiceError);
    } finally {
      this.signal?.removeEventListener("abort", cancel);
      // Cancelling a call that has not ended gives an error event.
      stream.on("error", () => undefined).cancel();
    }
  }

  private call(method: string, request: object): Promise<void> {
    return new Promise((resolve, reject) => {
      const done = (error: grpc.ServiceError | null): void => (error ? reject(this.failure(error)) : resolve());
      const options = { deadline: Date.now() + CALL_TIMEOUT_MS };
      this.client.makeUnaryRequest(
        SERVICE + method,
        this.encoder(method),
        (bytes) => bytes,
        request,
        this.metadata,
        options,
        done,
      );
    });
  }

  private encoder(type: string): (request: object) => Buffer {
    return (request) =>
      Buffer.from(
        root
          .lookupType(type)
          .encode({ ...this.session, ...request })
          .finish(),
      );
  }

  private failure({ code, details, message }: grpc.ServiceError): HarvesterError {
    const reason = this.secrets
      .reduce((text, secret) => text.replaceAll(secret, "***"), details ?? message)
      .split("\n")[0]!
      .slice(0, 1000);
    const unreachable = [
      grpc.status.UNAVAILABLE,
      grpc.status.DEADLINE_EXCEEDED,
      grpc.status.UNAUTHENTICATED,
      grpc.status.UNIMPLEMENTED,
    ];
    const hint = unreachable.includes(code)
      ? "Check that Spark Connect is up and that HARVESTER_SPARK_URL names it."
      : "The cluster needs Spark 4 with hadoop-aws, and must reach MinIO at HARVESTER_SPARK_MINIO_URL. Its log has more.";
    return new HarvesterError("SPARK_FAILED", `Spark at ${this.settings.address} failed: ${reason}`, hint);
  }
}
