import pMap from "p-map";
import { isTransient, type S3Client, s3Code, type S3Object, type S3Part, type S3Piece } from "../../clients/s3.js";
import { copyInto } from "../../lib/chunks.js";
import { MIB } from "../../lib/limits.js";
import { HarvesterError } from "../../lib/problem.js";
import {
  type Chunks,
  objectChanged,
  type ObjectInfo,
  type ObjectStore,
  type S3Place,
  type StagedRef,
} from "./store.js";

/** Part of the store's format: a staged file's size says how many parts it has. */
export const PART_BYTES = 16 * MIB;
const MAX_COPY_BYTES = 1024 * MIB;
const MAX_PARTS = 10_000;
const PARTS_AT_ONCE = 2;
const MAX_SPARE_PARTS = 4;
const RESUMES_WITHOUT_PROGRESS = 5;
const CONTENT_TYPES: Record<string, string> = {
  json: "application/json",
  jsonl: "application/x-ndjson",
  parquet: "application/vnd.apache.parquet",
  gz: "application/gzip",
};

export class S3Store implements ObjectStore {
  readonly location: string;
  readonly s3: S3Place;
  /** Part buffers kept for reuse, because the garbage collector is slow to free them. */
  private readonly spare: Buffer[] = [];

  constructor(readonly client: S3Client) {
    this.location = client.location;
    this.s3 = { bucket: client.bucket, prefix: client.prefix, bucketPrefix: client.settings.bucketPrefix };
  }

  prepare(): Promise<void> {
    return this.client.ensureBucket();
  }

  close(): void {
    this.client.close();
  }

  bucket(name: string): ObjectStore {
    return new S3Store(this.client.sibling(name));
  }

  get(key: string): Promise<Buffer | undefined> {
    return this.client.get(key);
  }

  async stat(key: string): Promise<ObjectInfo | undefined> {
    const object = await this.client.stat(key);
    return object && infoOf(object);
  }

  async *read({ key, size, version }: ObjectInfo, start = 0, end = size): AsyncGenerator<Buffer> {
    let stalls = 0;
    for (let at = start; at < end;) {
      const reply = await this.client.open(key, at, end, version).catch((error: unknown) => {
        throw /^(PreconditionFailed|NoSuchKey|InvalidRange)$/.test(s3Code(error) ?? "") ? objectChanged(key) : error;
      });
      try {
        for await (const chunk of reply as AsyncIterable<Buffer>) {
          at += chunk.length;
          stalls = 0;
          yield chunk;
        }
      } catch (error) {
        if (!isTransient(error)) throw this.client.failure(`read ${key}`, error);
      }
      if (at < end && ++stalls > RESUMES_WITHOUT_PROGRESS) {
        throw this.client.failure(
          `read ${key}`,
          Object.assign(new Error("the download keeps breaking off"), { code: "ECONNRESET" }),
        );
      }
    }
  }

  async list(prefix: string, markers = false): Promise<ObjectInfo[]> {
    // S3 consoles mark a folder with an empty object whose key ends in `/`.
    return (await this.client.list(prefix, "")).filter(({ key }) => markers || !key.endsWith("/")).map(infoOf);
  }

  async listPage(prefix: string, after: string, limit: number): Promise<ObjectInfo[]> {
    const found = await this.client.list(prefix, "", { after, limit });
    const objects = found.filter(({ key }) => !key.endsWith("/")).map(infoOf);
    if (objects.length === found.length || found.length < limit) return objects;
    return [...objects, ...(await this.listPage(prefix, found.at(-1)!.key, limit - objects.length))];
  }

  async names(prefix: string, after: string, limit: number): Promise<string[]> {
    const found = await this.client.list(prefix, "", { after: after && prefix + after, limit });
    return found.map(({ key }) => key.slice(prefix.length));
  }

  async folders(prefix: string): Promise<string[]> {
    const folders = (await this.client.list(prefix, "/")).filter(({ key }) => key.endsWith("/"));
    return folders.map(({ key }) => key.slice(prefix.length, -1)).sort();
  }

  async put(key: string, body: Chunks): Promise<void> {
    await this.write(key, body, false);
  }

  create(key: string, body: Buffer | Chunks): Promise<boolean> {
    return Buffer.isBuffer(body) ? this.client.create(key, body) : this.write(key, body, true);
  }

  raceCreates(key: string): Promise<number> {
    return this.client.raceCreates(key);
  }

  remove(key: string): Promise<void> {
    return this.client.remove(key);
  }

  removeMany(keys: string[]): Promise<void> {
    return this.client.removeMany(keys);
  }

  async removeAll(prefix: string): Promise<void> {
    await pMap(await this.list(prefix, true), ({ key }) => this.remove(key), { concurrency: 8 });
  }

  /**
   * Parts are staged as plain objects, because MinIO cannot list unfinished multipart uploads by prefix for cleanup.
   */
  async stage(key: string, body: Chunks): Promise<void> {
    const send = async (part: Buffer, i: number): Promise<void> => {
      await this.client.put(partKey(key, i + 1), part);
      this.release(part);
    };
    await pMap(inParts(body, this.spare), send, { concurrency: PARTS_AT_ONCE });
  }

  async isStaged(file: StagedRef): Promise<boolean> {
    return (await this.client.stat(piecesOf(file)[0]!.key)) !== undefined;
  }

  async *readStaged(file: StagedRef, start = 0, end = Infinity): AsyncGenerator<Buffer> {
    for (const [i, { key }] of piecesOf(file).entries()) {
      const offset = i * PART_BYTES;
      if (end <= offset || start >= offset + PART_BYTES) continue;
      const object = await this.stat(key);
      if (!object) return;
      yield* this.read(object, Math.max(0, start - offset), Math.min(end - offset, object.size));
    }
  }

  async removeStaged(file: StagedRef): Promise<void> {
    for (const object of new Set(piecesOf(file).map(({ key }) => key))) await this.client.remove(object);
  }

  async promote(file: StagedRef, key: string, checkOwner: () => Promise<void>): Promise<boolean> {
    const pieces = piecesOf(file);
    const copyIn = async (upload: string): Promise<void> => {
      const copy = (piece: S3Piece, i: number): Promise<S3Part> => this.client.copyPart(key, upload, i + 1, piece);
      const parts = await pMap(pieces, copy, { concurrency: 4 });
      // The upload is open before the owner check, so a run that takes over either aborts the upload or fails this
      // check. No copy may follow the check: on SeaweedFS a copy brings an aborted upload back.
      await checkOwner();
      await this.client.completeUpload(key, upload, parts);
    };
    try {
      await this.client.retrying(`publish ${key}`, () => this.inUpload(key, copyIn));
    } catch (error) {
      await checkOwner();
      if (s3Code(error) === "NoSuchKey") return false;
      throw error;
    }
    await this.removeStaged(file);
    return true;
  }

  async abortPromotions(key: string): Promise<void> {
    for (const upload of await this.client.openUploads(key)) await this.client.abortUpload(key, upload);
  }

  /** Returns false if `mustBeNew` is set and the key exists. */
  private async write(key: string, body: Chunks, mustBeNew: boolean): Promise<boolean> {
    const { client } = this;
    const parts = inParts(body, this.spare);
    const first = (await parts.next()).value as Buffer;
    if (first.length < PART_BYTES)
      return mustBeNew ? client.create(key, first) : client.put(key, first).then(() => true);
    try {
      await this.inUpload(key, async (upload) => {
        const send = (part: Buffer, number: number): Promise<S3Part> =>
          client.uploadPart(key, upload, number, part).then((sent) => (this.release(part), sent));
        const head = await send(first, 1);
        const rest = await pMap(parts, (part, i) => send(part, i + 2), { concurrency: PARTS_AT_ONCE });
        await client.retrying(`write ${key}`, () => client.completeUpload(key, upload, [head, ...rest], mustBeNew));
      });
      return true;
    } catch (error) {
      if (s3Code(error) === "PreconditionFailed") return false;
      throw error;
    }
  }

  private release(part: Buffer): void {
    if (part.buffer.byteLength === PART_BYTES && this.spare.length < MAX_SPARE_PARTS)
      this.spare.push(Buffer.from(part.buffer));
  }

  private async inUpload(key: string, fill: (upload: string) => Promise<void>): Promise<void> {
    const contentType = CONTENT_TYPES[key.slice(key.lastIndexOf(".") + 1)] ?? "application/octet-stream";
    const upload = await this.client.startUpload(key, contentType);
    try {
      await fill(upload);
    } catch (error) {
      await this.client.abortUpload(key, upload);
      throw error;
    }
  }
}

function infoOf({ key, size, etag }: S3Object): ObjectInfo {
  return { key, size, version: etag };
}

function partKey(staged: string, part: number): string {
  return `${staged}.${String(part).padStart(5, "0")}`;
}

/** What each part of the published file is copied from. */
function piecesOf({ staged, bytes, whole }: StagedRef): S3Piece[] {
  const size = whole ? MAX_COPY_BYTES : PART_BYTES;
  return Array.from({ length: Math.max(1, Math.ceil(bytes / size)) }, (_, i) =>
    whole ? { key: staged, range: [i * size, Math.min(bytes, (i + 1) * size)] } : { key: partKey(staged, i + 1) },
  );
}

/** Cuts a stream into full parts and a last one. An empty stream gives one empty part. */
async function* inParts(body: Chunks, spare: Buffer[]): AsyncGenerator<Buffer> {
  let part: Buffer = Buffer.alloc(0);
  let filled = 0;
  let parts = 0;
  for await (const chunk of body) {
    for (let at = 0; at < chunk.length;) {
      if (filled === part.length) {
        // Most files are small, so the first part starts small.
        const grown =
          parts === 0 && filled === 0 && chunk.length < PART_BYTES / 16
            ? Buffer.allocUnsafe(chunk.length + 64)
            : (spare.pop() ?? Buffer.allocUnsafe(PART_BYTES));
        part.copy(grown, 0, 0, filled);
        part = grown;
      }
      const copied = copyInto(part, filled, chunk.subarray(at));
      at = at + copied;
      filled = filled + copied;
      if (filled < PART_BYTES) continue;
      if (++parts === MAX_PARTS) {
        const message = `the file would pass ${MAX_PARTS} parts of 16 MiB, the most that one object can hold`;
        throw new HarvesterError("FILE_TOO_LARGE", message, "Split the file.");
      }
      yield part;
      part = Buffer.alloc(0);
      filled = 0;
    }
  }
  if (filled > 0 || parts === 0) yield part.subarray(0, filled);
}
