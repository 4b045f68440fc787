import pMap from "p-map";
import { isTransient, type S3Client, s3Code, type S3Object, type S3Part } from "../clients/s3.js";
import { MIB } from "../schema/limits.js";
import { HarvesterError } from "../schema/problem.js";
import { type Chunks, objectChanged, type ObjectInfo, type ObjectStore } from "./store.js";

/** Part of the store's format: a staged file's size says how many parts it has. */
export const PART_BYTES = 16 * MIB;
const MAX_PARTS = 10_000;
const PARTS_AT_ONCE = 2;
const RESUMES_WITHOUT_PROGRESS = 5;
const CONTENT_TYPES: Record<string, string> = {
  json: "application/json",
  jsonl: "application/x-ndjson",
  gz: "application/gzip",
};

export class S3Store implements ObjectStore {
  readonly location: string;

  constructor(private readonly client: S3Client) {
    this.location = client.location;
  }

  prepare(): Promise<void> {
    return this.client.ensureBucket();
  }

  close(): void {
    this.client.close();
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
        throw this.client.failure(`read ${key}`, new Error("the download keeps breaking off"));
      }
    }
  }

  async list(prefix: string): Promise<ObjectInfo[]> {
    // Consoles mark a folder with an empty object.
    return (await this.client.list(prefix, "")).filter(({ key }) => !key.endsWith("/")).map(infoOf);
  }

  async folders(prefix: string): Promise<string[]> {
    const folders = (await this.client.list(prefix, "/")).filter(({ key }) => key.endsWith("/"));
    return folders.map(({ key }) => key.slice(prefix.length, -1)).sort();
  }

  async put(key: string, body: Chunks): Promise<void> {
    const parts = inParts(body);
    const first = (await parts.next()).value as Buffer;
    if (first.length < PART_BYTES) return this.client.put(key, first);
    await this.inUpload(key, async (upload) => {
      const send = (part: Buffer, number: number): Promise<S3Part> => this.client.uploadPart(key, upload, number, part);
      const head = await send(first, 1);
      const rest = await pMap(parts, (part, i) => send(part, i + 2), { concurrency: PARTS_AT_ONCE });
      await this.client.retrying(`write ${key}`, () => this.client.completeUpload(key, upload, [head, ...rest]));
    });
  }

  create(key: string, body: Buffer): Promise<boolean> {
    return this.client.create(key, body);
  }

  remove(key: string): Promise<void> {
    return this.client.remove(key);
  }

  /** Parts are plain objects, because MinIO cannot list unfinished uploads by prefix for the sweep. */
  async stage(key: string, body: Chunks): Promise<void> {
    await pMap(inParts(body), (part, i) => this.client.put(partKey(key, i + 1), part), { concurrency: PARTS_AT_ONCE });
  }

  async isStaged(key: string): Promise<boolean> {
    return (await this.client.stat(partKey(key, 1))) !== undefined;
  }

  async promote(staged: string, key: string, bytes: number, checkOwner: () => Promise<void>): Promise<boolean> {
    const numbers = Array.from({ length: Math.max(1, Math.ceil(bytes / PART_BYTES)) }, (_, i) => i + 1);
    const copyIn = async (upload: string): Promise<void> => {
      // The upload is open before the check, so a successor either aborts it or is seen here.
      await checkOwner();
      const copy = (part: number): Promise<S3Part> => this.client.copyPart(key, upload, part, partKey(staged, part));
      await this.client.completeUpload(key, upload, await pMap(numbers, copy, { concurrency: 4 }));
    };
    try {
      await this.client.retrying(`publish ${key}`, () => this.inUpload(key, copyIn));
    } catch (error) {
      await checkOwner();
      if (s3Code(error) === "NoSuchKey") return false;
      throw error;
    }
    for (const part of numbers) await this.client.remove(partKey(staged, part));
    return true;
  }

  async abortPromotions(key: string): Promise<void> {
    for (const upload of await this.client.openUploads(key)) await this.client.abortUpload(key, upload);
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

/** Cuts a stream into full parts and a last one. An empty stream gives one empty part. */
async function* inParts(body: Chunks): AsyncGenerator<Buffer> {
  let held: Buffer[] = [];
  let heldBytes = 0;
  let parts = 0;
  for await (let chunk of body) {
    while (heldBytes + chunk.length >= PART_BYTES) {
      if (++parts === MAX_PARTS) {
        const message = `the file would pass ${MAX_PARTS} parts of 16 MiB, the most that one object can hold`;
        throw new HarvesterError("FILE_TOO_LARGE", message, "Split the file.");
      }
      const part = Buffer.concat([...held, chunk], PART_BYTES);
      chunk = chunk.subarray(PART_BYTES - heldBytes);
      [held, heldBytes] = [[], 0];
      yield part;
    }
    held.push(chunk);
    heldBytes += chunk.length;
  }
  if (heldBytes > 0 || parts === 0) yield Buffer.concat(held);
}
