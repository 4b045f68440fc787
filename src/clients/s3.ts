import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";
import { finished } from "node:stream/promises";
import type { Client } from "minio";
import pRetry from "p-retry";
import { codeOf, ignoring, messageOf, StoreError } from "../lib/problem.js";
import type { S3Settings } from "../schema/settings/settings.js";
import { AwsCredentialsMissing, awsKeys, awsProvider, type ExpiringKeys } from "./aws-credentials.js";
import { RegionCachingClient, regionNamedBy, type Regions } from "./s3-regions.js";

export interface S3Object {
  key: string;
  size: number;
  etag: string;
  /** Only a listing gives it. */
  modified?: Date;
}

export interface S3Part {
  part: number;
  etag: string;
}

/** An object, or its bytes from a start up to an end. */
export interface S3Piece {
  key: string;
  range?: [number, number];
}

const IDLE_TIMEOUT_MS = 60_000;
const RACING_WRITES = 8;
/** A server that has answered before is retried for about 45 seconds; one that never has, for under two seconds. */
const RETRIES = { reached: 14, unreached: 3 };
const TRANSIENT =
  /^(E(CONN|PIPE|TIMEDOUT|HOST|NET|AI_AGAIN).*|ConditionalRequestConflict|OperationAborted|SlowDown.*|InternalError|RequestTimeout|IncompleteBody)$/;
/** Servers differ in how they refuse an expired session token. */
const REFUSED_KEYS = /Token|InvalidAccessKeyId|AccessDenied|SignatureDoesNotMatch/;
const HINTS: [RegExp, string][] = [
  [/InvalidAccessKeyId|SignatureDoesNotMatch/, "Check HARVESTER_MINIO_ACCESS_KEY and HARVESTER_MINIO_SECRET_KEY."],
  [/AccessDenied/, "Check the access key and the secret key, and that they may read, write and list this bucket."],
  [/InvalidToken/, "Temporary keys need their HARVESTER_MINIO_SESSION_TOKEN."],
  [/AuthorizationHeaderMalformed/, "Set HARVESTER_MINIO_REGION to the bucket's region."],
  [/StorageFull|QuotaExceeded/, "Free some space on the server, then run again."],
  [/CERT|SELF_SIGNED/, "Name the server's CA certificate in NODE_EXTRA_CA_CERTS."],
];

export function isTransient(error: unknown): boolean {
  // The minio package reports a 5xx reply by this message alone.
  return TRANSIENT.test(codeOf(error) ?? "") || messageOf(error).includes("Retryable HTTP status");
}

/** `buffer` of node:stream/consumers goes through a Blob, which costs several times as much for a small reply. */
async function bodyOf(reply: IncomingMessage): Promise<Buffer> {
  const chunks: Buffer[] = [];
  await finished(reply.on("data", (chunk: Buffer) => chunks.push(chunk)));
  return Buffer.concat(chunks);
}

/** The S3 error code behind a failed call. */
export function s3Code(error: unknown): string | undefined {
  return codeOf(error instanceof StoreError ? error.cause : error);
}

/**
 * One bucket, through the minio package, with the time-outs and retries that the package lacks. Every key that it takes
 * or returns is relative to `prefix`.
 */
export class S3Client {
  readonly location: string;
  protected readonly minio: Client;
  /** Ends the retries of a client that has one. */
  protected readonly signal?: AbortSignal;
  private readonly agent: http.Agent;
  private reached = false;

  constructor(
    readonly settings: S3Settings,
    readonly bucket: string,
    readonly prefix = "",
    agent?: http.Agent,
    private readonly regions: Regions = new Map(),
  ) {
    const { url, keys, region } = settings;
    const useSSL = url.protocol === "https:";
    const protocol = useSSL ? https : http;
    const request = (options: http.RequestOptions, onReply: (reply: IncomingMessage) => void): http.ClientRequest => {
      const sent = protocol.request({ ...options, timeout: IDLE_TIMEOUT_MS }, (reply) => {
        this.reached = true;
        // MinIO drops the connection after a 412, and the package never reads a 5xx reply.
        if (reply.statusCode === 412) sent.shouldKeepAlive = false;
        if (reply.statusCode! >= 500 && reply.statusCode !== 501 && reply.statusCode !== 507) reply.resume();
        onReply(reply);
      });
      return sent.on("timeout", () => sent.destroy(Object.assign(new Error("timed out"), { code: "ETIMEDOUT" })));
    };
    this.location = `s3://${bucket}${prefix && `/${prefix}`} at ${url.origin}`;
    this.agent = agent ?? new protocol.Agent({ keepAlive: true });
    this.minio = new RegionCachingClient(
      {
        endPoint: url.hostname.replace(/^\[|\]$/g, ""),
        port: Number(url.port) || undefined,
        useSSL,
        ...(keys === "aws" ? { credentialsProvider: awsProvider } : keys),
        region,
        transport: { request: request as typeof http.request },
        transportAgent: this.agent,
        retryOptions: { disableRetry: true },
      },
      regions,
    );
  }

  close(): void {
    this.agent.destroy();
  }

  /** A client for the whole of another bucket, which shares this client's connections and the regions that it knows. */
  sibling(bucket: string): S3Client {
    return new S3Client(this.settings, bucket, "", this.agent, this.regions);
  }

  /** Retries `action` after transient errors, so `action` must be idempotent. */
  async retrying<T>(what: string, action: () => Promise<T>): Promise<T> {
    try {
      return await pRetry(action, {
        retries: this.reached ? RETRIES.reached : RETRIES.unreached,
        minTimeout: 100,
        maxTimeout: 5000,
        maxRetryTime: 3 * IDLE_TIMEOUT_MS,
        randomize: true,
        signal: this.signal,
        shouldRetry: ({ error }) => isTransient(error),
      });
    } catch (error) {
      throw error instanceof StoreError ? error : this.failure(what, error);
    }
  }

  failure(what: string, error: unknown): StoreError {
    // The minio package wraps the error of a credentials provider.
    const cause = error instanceof Error && error.cause instanceof AwsCredentialsMissing ? error.cause : error;
    const hint = this.hintFor(cause);
    const message = `Could not ${what} in ${this.location}: ${messageOf(cause) || codeOf(cause)}`;
    return new StoreError("STORE_FAILED", message, hint, { cause });
  }

  async ensureBucket(): Promise<void> {
    await this.retrying("open the bucket", async () => {
      if (await this.minio.bucketExists(this.bucket)) return;
      const make = (region?: string): Promise<void> =>
        this.minio.makeBucket(this.bucket, region).catch(ignoring("BucketAlreadyOwnedByYou"));
      if (this.settings.region) return make(this.settings.region);
      // A bucket that is missing has no region to ask for.
      await make().catch((error: Error) => make(regionNamedBy(error)));
    });
  }

  get(key: string): Promise<Buffer | undefined> {
    return this.retrying(`read ${key}`, () =>
      this.send("GET", key).then(bodyOf, ignoring("NoSuchKey", "NoSuchBucket")),
    );
  }

  /** Opens bytes `start` up to `end`. With `etag`, fails with PreconditionFailed if the object has changed. */
  open(key: string, start: number, end: number, etag: string): Promise<IncomingMessage> {
    const headers = { range: `bytes=${start}-${end - 1}`, "if-match": `"${etag}"` };
    return this.retrying(`read ${key}`, async () => {
      const reply = await this.send("GET", key, { headers, ok: [200, 206] });
      // Not every server obeys If-Match.
      if (reply.headers.etag?.includes(etag) !== false) return reply;
      reply.destroy();
      throw Object.assign(new Error("it has changed"), { code: "PreconditionFailed" });
    });
  }

  stat(key: string): Promise<S3Object | undefined> {
    return this.retrying(`look up ${key}`, () =>
      this.minio
        .statObject(this.bucket, this.prefix + key)
        .then(({ size, etag }) => ({ key, size, etag }), ignoring("NotFound", "NoSuchKey", "NoSuchBucket")),
    );
  }

  /** With a delimiter, each folder comes as one entry whose key ends in it. */
  async list(prefix: string, delimiter: "" | "/", { after: start = "", limit = Infinity } = {}): Promise<S3Object[]> {
    // Version 1, because the package's version 2 listing turns the key 007 into 7.
    const options = { Delimiter: delimiter, MaxKeys: Math.min(1000, limit), IncludeVersion: false };
    const found: S3Object[] = [];
    for (let more = true; more;) {
      // The package's own marker is left URL-encoded, and would skip or repeat keys.
      const after = found.at(-1)?.key ?? start;
      const marker = after && this.prefix + after;
      const page = await this.retrying(`list ${prefix}`, () =>
        this.minio.listObjectsQuery(this.bucket, this.prefix + prefix, marker, options).catch(ignoring("NoSuchBucket")),
      );
      const objects = (page?.objects ?? []).map(({ name, prefix, size = 0, etag = "", lastModified }) => ({
        key: (name ?? prefix)!.slice(this.prefix.length),
        size,
        etag,
        modified: lastModified,
      }));
      found.push(...objects.sort((a, b) => Buffer.compare(Buffer.from(a.key), Buffer.from(b.key))));
      more = page?.isTruncated === true && found.length < limit;
    }
    return found.slice(0, limit);
  }

  async put(key: string, body: Buffer): Promise<void> {
    await this.retrying(`write ${key}`, () => this.send("PUT", key, { body }).then(bodyOf));
  }

  /** Returns false if the key exists. After a retry, this call's own first attempt may have created it. */
  async create(key: string, body: Buffer): Promise<boolean> {
    const request = { body, headers: { "if-none-match": "*" } };
    const reply = await this.retrying(`write ${key}`, () =>
      this.send("PUT", key, request).then(bodyOf, ignoring("PreconditionFailed")),
    );
    return reply !== undefined;
  }

  /** Sends several create-only writes of a new key at once, and removes it. Returns how many of them succeeded. */
  async raceCreates(key: string): Promise<number> {
    const bodies = Array.from({ length: RACING_WRITES }, (_, i) => Buffer.from(String(i)));
    const created = await Promise.all(bodies.map((body) => this.create(key, body)));
    await this.remove(key);
    return created.filter(Boolean).length;
  }

  async remove(key: string): Promise<void> {
    await this.retrying(`remove ${key}`, () => this.send("DELETE", key, { ok: [200, 204] }).then(bodyOf));
  }

  async removeMany(keys: string[]): Promise<void> {
    if (keys.length === 0) return;
    const names = keys.map((key) => this.prefix + key);
    await this.retrying(`remove ${keys[0]}`, async () => {
      // The reply is a 200 that lists the keys which were not removed.
      const failures = (await this.minio.removeObjects(this.bucket, names)) as { Code?: string; Message?: string }[];
      const failure = failures.find(({ Code }) => Code !== "NoSuchKey");
      if (failure) throw Object.assign(new Error(failure.Message), { code: failure.Code });
    });
  }

  // Multipart uploads are managed here, because the minio package would resume any unfinished upload of the same key.

  startUpload(key: string, contentType: string): Promise<string> {
    return this.retrying(`start ${key}`, () =>
      this.minio.initiateNewMultipartUpload(this.bucket, this.prefix + key, { "content-type": contentType }),
    );
  }

  uploadPart(key: string, upload: string, part: number, body: Buffer): Promise<S3Part> {
    const config = {
      bucketName: this.bucket,
      objectName: this.prefix + key,
      uploadID: upload,
      partNumber: part,
      headers: {},
    };
    return this.retrying(`write ${key}`, () => this.minio.uploadPart(config, body));
  }

  copyPart(key: string, upload: string, part: number, { key: from, range }: S3Piece): Promise<S3Part> {
    const headers = {
      "x-amz-copy-source": encodeURI(`/${this.bucket}/${this.prefix}${from}`),
      ...(range && { "x-amz-copy-source-range": `bytes=${range[0]}-${range[1] - 1}` }),
    };
    const query = `partNumber=${part}&uploadId=${encodeURIComponent(upload)}`;
    return this.retrying(`copy ${from}`, async () => {
      const reply = await this.send("PUT", key, { headers, query }).then(text, async (error: unknown) => {
        // SeaweedFS calls a missing source an invalid argument.
        const isMissing = codeOf(error) === "InvalidArgument" && !(await this.stat(from));
        throw isMissing ? Object.assign(new Error("it does not exist"), { code: "NoSuchKey" }) : error;
      });
      const etag = /<ETag>(.+?)<\/ETag>/.exec(reply)?.[1]?.replace(/"|&quot;|&#34;/g, "");
      // A copy can fail after its 200 status has been sent.
      if (!etag) throw Object.assign(new Error("the copy broke off"), { code: "InternalError" });
      return { part, etag };
    });
  }

  /** Not retried: after an unclear reply the caller must abort and start again. */
  async completeUpload(key: string, upload: string, parts: S3Part[], mustBeNew = false): Promise<void> {
    const listed = parts.map(({ part, etag }) => `<Part><PartNumber>${part}</PartNumber><ETag>${etag}</ETag></Part>`);
    const request = {
      query: `uploadId=${encodeURIComponent(upload)}`,
      headers: mustBeNew ? { "if-none-match": "*" } : undefined,
      body: Buffer.from(`<CompleteMultipartUpload>${listed.join("")}</CompleteMultipartUpload>`),
    };
    const reply = await text(await this.send("POST", key, request));
    // Completion can fail after its 200 status has been sent, so check the body.
    if (reply.includes("<CompleteMultipartUploadResult")) return;
    throw Object.assign(new Error("the upload was not completed"), {
      code: /<Code>(\w+)/.exec(reply)?.[1] ?? "InternalError",
    });
  }

  /** Undefined if there is no such upload. */
  uploadedParts(key: string, upload: string): Promise<(S3Part & { size: number })[] | undefined> {
    return this.retrying(`list the parts of ${key}`, () =>
      this.minio["listParts"](this.bucket, this.prefix + key, upload).catch(ignoring("NoSuchUpload")),
    );
  }

  /**
   * Presigned URLs for uploading these parts. The signature covers the host, so they are signed for `url`. They expire
   * after `seconds`, or with the keys that signed them.
   */
  async presignParts(
    key: string,
    upload: string,
    parts: number[],
    seconds: number,
    url = this.settings.url,
  ): Promise<{ urls: string[]; expiresAt: Date }> {
    const region = await this.retrying("find the region", () => this.minio.getBucketRegionAsync(this.bucket));
    const keys: ExpiringKeys =
      this.settings.keys === "aws" ? await this.retrying(`sign ${key}`, awsKeys) : this.settings.keys;
    const expiresAt = new Date(Math.min(Date.now() + seconds * 1000, keys.expiresAt?.getTime() ?? Infinity));
    const { minio } = new S3Client({ url, keys, region }, this.bucket);
    const sign = (part: number): Promise<string> =>
      minio.presignedUrl("PUT", this.bucket, this.prefix + key, seconds, {
        partNumber: String(part),
        uploadId: upload,
      });
    return { urls: await Promise.all(parts.map(sign)), expiresAt };
  }

  async abortUpload(key: string, upload: string): Promise<void> {
    await this.retrying(`abort ${key}`, () =>
      this.minio.abortMultipartUpload(this.bucket, this.prefix + key, upload).catch(ignoring("NoSuchUpload")),
    );
  }

  async openUploads(key: string): Promise<string[]> {
    const objectName = this.prefix + key;
    const page = await this.retrying(`list uploads of ${key}`, () =>
      this.minio.listIncompleteUploadsQuery(this.bucket, objectName, "", "", ""),
    );
    // The package trims the keys that it parses.
    return page.uploads.filter((upload) => upload.key === objectName.trim()).map((upload) => upload.uploadId);
  }

  private hintFor(cause: unknown): string {
    const { keys } = this.settings;
    const code = codeOf(cause) ?? "";
    if (cause instanceof AwsCredentialsMissing)
      return "Give this machine, task or pod a role, or set S3 keys in place of HARVESTER_MINIO_CREDENTIALS.";
    if (keys === "aws" && REFUSED_KEYS.test(code))
      return "Check that the role from HARVESTER_MINIO_CREDENTIALS may use this bucket, and that its keys can be renewed.";
    if (keys !== "aws" && keys.sessionToken && REFUSED_KEYS.test(code))
      return "Check that HARVESTER_MINIO_SESSION_TOKEN has not expired, belongs to the two keys, and may use this bucket.";
    return (
      HINTS.find(([pattern]) => pattern.test(code))?.[1] ??
      "Check that the server is up and that HARVESTER_MINIO_URL names its S3 port, then run again."
    );
  }

  private send(
    method: string,
    key: string,
    { body, ok, ...rest }: { body?: Buffer; ok?: number[]; headers?: Record<string, string>; query?: string } = {},
  ): Promise<IncomingMessage> {
    const objectName = this.prefix + key;
    return this.minio.makeRequestAsync({ method, bucketName: this.bucket, objectName, ...rest }, body, ok);
  }
}
