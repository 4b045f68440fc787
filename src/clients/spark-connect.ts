import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { crc32 } from "node:zlib";
import * as grpc from "@grpc/grpc-js";
import { tableFromArrays, tableFromIPC, tableToIPC, utf8 } from "@uwdata/flechette";
import protobuf from "protobufjs";
import { MIB } from "../lib/limits.js";
import { HarvesterError } from "../lib/problem.js";
import type { SparkSettings } from "../schema/settings/settings.js";

// The few messages of Spark Connect that are used, with only the fields that are used.
const { root } = protobuf.parse(`
  syntax = "proto3";
  message User { string userId = 1; }
  message Sql { string query = 1; }
  message Local { bytes data = 1; }
  message Alias { Relation input = 1; string name = 2; }
  message With { Relation root = 1; repeated Relation references = 2; }
  message Relation { Sql sql = 10; Local local = 11; Alias alias = 16; With with = 41; }
  message Plan { Relation root = 1; }
  message ExecutePlan { string sessionId = 1; User user = 2; Plan plan = 3; string operationId = 6; }
  message Batch { bytes data = 2; }
  message ExecutePlanReply { Batch batch = 2; }
  message Pair { string key = 1; optional string value = 2; }
  message Pairs { repeated Pair pairs = 1; }
  message Keys { repeated string keys = 1; }
  message Operation { Pairs set = 1; Keys get = 4; }
  message Config { string sessionId = 1; User user = 2; Operation operation = 3; }
  message ConfigReply { repeated Pair pairs = 2; string serverId = 4; }
  message Interrupt { string sessionId = 1; User user = 2; int32 type = 4; string operationId = 6; }
  message InterruptReply {}
  message Chunk { bytes data = 1; int64 crc = 2; }
  message FirstChunk { string name = 1; int64 bytes = 2; int64 chunks = 3; Chunk chunk = 4; }
  message AddArtifacts { string sessionId = 1; User user = 2; FirstChunk first = 4; Chunk next = 5; }
  message Artifact { bool isIntact = 2; }
  message AddArtifactsReply { repeated Artifact artifacts = 1; }
`);
const SERVICE = "/spark.connect.SparkConnectService/";
const INTERRUPT_OPERATION = 3;
const CALL_TIMEOUT_MS = 30_000;
const ARTIFACT_CHUNK_BYTES = MIB;
const UPLOAD_TIMEOUT_MS = 600_000;
const UNREACHABLE = [
  grpc.status.UNAVAILABLE,
  grpc.status.DEADLINE_EXCEEDED,
  grpc.status.UNAUTHENTICATED,
  grpc.status.UNIMPLEMENTED,
];

interface ConfigReply {
  pairs: { key: string; value?: string }[];
  serverId: string;
}

/** A table of one row with one column, `value`. It travels as data, so no query text or plan shows it. */
export interface QueryInput {
  table: string;
  value: string;
}

export class SparkError extends HarvesterError {
  /** `details` is the server's whole text, of which the message has the first line. */
  constructor(
    message: string,
    hint: string,
    readonly details = "",
  ) {
    super("SPARK_FAILED", message, hint);
  }
}

/** Whether the server has dropped the session. It refuses that session's id from then on. */
export function hasSessionEnded(error: unknown): boolean {
  return error instanceof SparkError && error.details.startsWith("[INVALID_HANDLE.SESSION_CLOSED]");
}

/** A connection to one session of a Spark Connect server. The server makes the session at its first use, and drops it when idle. */
export class SparkConnection {
  private readonly client: grpc.Client;
  private readonly metadata = new grpc.Metadata();
  private readonly interrupts = new Set<Promise<unknown>>();

  constructor(
    private readonly settings: SparkSettings,
    public sessionId: string = randomUUID(),
  ) {
    const credentials = settings.useSsl ? grpc.credentials.createSsl() : grpc.credentials.createInsecure();
    // A job may be silent for hours, so only pings can tell that the server has gone.
    const options = { "grpc.max_receive_message_length": -1, "grpc.keepalive_time_ms": 360_000 };
    this.client = new grpc.Client(settings.address, credentials, options);
    if (settings.token) this.metadata.set("authorization", `Bearer ${settings.token}`);
  }

  /** Sets options of the session. Gives the server's own id for the session, which names its folder on each executor. */
  async configure(options: Record<string, string>): Promise<string> {
    const pairs = Object.entries(options).map(([key, value]) => ({ key, value }));
    return (await this.call<ConfigReply>("Config", { operation: { set: { pairs } } })).serverId;
  }

  async option(key: string): Promise<string | undefined> {
    const { pairs } = await this.call<ConfigReply>("Config", { operation: { get: { keys: [key] } } });
    return pairs[0]?.value ?? undefined;
  }

  /** Uploads `files/NAME`, or `archives/NAME` to be unpacked. Each executor fetches it before its first task of the session. */
  async addArtifact(name: string, content: Uint8Array, signal: AbortSignal): Promise<void> {
    let stream!: grpc.ClientWritableStream<object>;
    const reply = new Promise<{ artifacts: { isIntact: boolean }[] }>((resolve, reject) => {
      stream = this.client.makeClientStreamRequest(
        `${SERVICE}AddArtifacts`,
        this.encoder("AddArtifacts"),
        decoder<Awaited<typeof reply>>("AddArtifacts"),
        this.metadata,
        { deadline: Date.now() + UPLOAD_TIMEOUT_MS },
        (error, value) => (error ? reject(this.failure(error)) : resolve(value!)),
      );
    });
    const send = async (): Promise<void> => {
      // Spark fails on a chunked artifact that has only one chunk.
      const chunkBytes = Math.min(ARTIFACT_CHUNK_BYTES, Math.ceil(content.length / 2));
      const chunks = Math.ceil(content.length / chunkBytes);
      for (let at = 0; at < content.length; at += chunkBytes) {
        const data = content.subarray(at, at + chunkBytes);
        const chunk = { data, crc: crc32(data) };
        const message = at === 0 ? { first: { name, bytes: content.length, chunks, chunk } } : { next: chunk };
        if (!stream.write(message)) await Promise.race([once(stream, "drain", { signal }), reply]);
      }
      stream.end();
    };
    try {
      const [{ artifacts }] = await Promise.all([reply, send()]);
      if (!artifacts[0]?.isIntact) throw new SparkError(`${name} reached Spark damaged`, "Run again.");
    } finally {
      stream.cancel();
    }
  }

  /** Runs a query, and gives the values of its first column, which must be text. */
  async query(query: string, input?: QueryInput, signal?: AbortSignal): Promise<string[]> {
    signal?.throwIfAborted();
    const operationId = randomUUID();
    const sql = { sql: { query } };
    const plan = { root: input ? { with: { root: sql, references: [relationOf(input)] } } : sql };
    const stream = this.client.makeServerStreamRequest(
      `${SERVICE}ExecutePlan`,
      this.encoder("ExecutePlan"),
      decoder("ExecutePlan"),
      { plan, operationId },
      this.metadata,
    );
    const cancel = (): void => {
      this.interrupt(operationId);
      stream.cancel();
    };
    signal?.addEventListener("abort", cancel);
    try {
      const values: string[] = [];
      for await (const { batch } of stream as AsyncIterable<{ batch?: { data: Uint8Array } }>) {
        // A command's result has no column.
        const column = batch && tableFromIPC(new Uint8Array(batch.data)).getChildAt(0);
        if (column) values.push(...(column as Iterable<string>));
      }
      return values;
    } catch (error) {
      signal?.throwIfAborted();
      throw this.failure(error as grpc.ServiceError);
    } finally {
      signal?.removeEventListener("abort", cancel);
    }
  }

  async close(): Promise<void> {
    await Promise.all(this.interrupts);
    this.client.close();
  }

  private interrupt(operationId: string): void {
    // If this fails, the server still stops the query once it finds the stream cancelled.
    const sent = this.call("Interrupt", { type: INTERRUPT_OPERATION, operationId })
      .catch(() => undefined)
      .finally(() => this.interrupts.delete(sent));
    this.interrupts.add(sent);
  }

  private call<Reply>(method: string, request: object): Promise<Reply> {
    return new Promise((resolve, reject) => {
      this.client.makeUnaryRequest(
        SERVICE + method,
        this.encoder(method),
        decoder<Reply>(method),
        request,
        this.metadata,
        { deadline: Date.now() + CALL_TIMEOUT_MS },
        (error, reply) => (error ? reject(this.failure(error)) : resolve(reply!)),
      );
    });
  }

  private encoder(method: string): (request: object) => Buffer {
    const session = { sessionId: this.sessionId, user: { userId: "harvester" } };
    const type = root.lookupType(method);
    return (request) => Buffer.from(type.encode({ ...session, ...request }).finish());
  }

  private failure({ code, details, message }: grpc.ServiceError): SparkError {
    const text = details || message;
    const hint = UNREACHABLE.includes(code)
      ? "Check that Spark Connect is up and that HARVESTER_SPARK_URL names it."
      : "The cluster needs Spark 4, and its log has more. `harvester doctor` tries it with one task.";
    // grpc-js ends a failed connection's account with a heading that has nothing under it.
    const reason = text
      .split("\n")[0]!
      .replace(/ Resolution note: *$/, "")
      .slice(0, 1000);
    return new SparkError(`Spark at ${this.settings.address} failed: ${reason}`, hint, text);
  }
}

function decoder<Reply>(method: string): (bytes: Buffer) => Reply {
  const type = root.lookupType(`${method}Reply`);
  return (bytes) => type.decode(bytes) as Reply;
}

function relationOf({ table, value }: QueryInput): object {
  const data = tableToIPC(tableFromArrays({ value: [value] }, { types: { value: utf8() } }), { format: "stream" });
  return { alias: { input: { local: { data } }, name: table } };
}
