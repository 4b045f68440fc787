import { randomUUID } from "node:crypto";
import type { BigIntStats, Dirent } from "node:fs";
import * as fs from "node:fs/promises";
import { dirname, join, posix, resolve } from "node:path";
import pMap from "p-map";
import { CHUNK_BYTES, takeChunk } from "../../lib/chunks.js";
import { codeOf, HarvesterError, ignoring, messageOf, StoreError } from "../../lib/problem.js";
import { FileWriter } from "./file-writer.js";
import { byKey, type Chunks, objectChanged, type ObjectInfo, type ObjectStore, type StagedRef } from "./store.js";

const SCRATCH = ".tmp";
const SCRATCH_LIFETIME_MS = 24 * 3_600_000;
/** ENOTDIR means that a part of the path is a file, so the key does not exist either. */
const ifMissing = ignoring("ENOENT", "ENOTDIR");
const unlessInUse = ignoring("ENOENT", "ENOTDIR", "ENOTEMPTY", "EEXIST");
const PARTITION = /^harvest\/.*=[^/]*$/s;
const HINTS: Record<string, string> = {
  ENOSPC: "Free some disk space, then run again.",
  EDQUOT: "Free some disk space, then run again.",
};

/** Keeps each key as a plain file under `root`. */
export class FolderStore implements ObjectStore {
  readonly location: string;

  constructor(root: string) {
    this.location = resolve(root);
  }

  async prepare(): Promise<void> {
    await this.guard("open the folder", () => makeFolder(this.pathOf(SCRATCH)));
    // A killed process leaves its scratch file behind.
    for (const { key } of await this.list(`${SCRATCH}/`)) {
      const stats = await fs.stat(this.pathOf(key)).catch(ifMissing);
      if (stats && Date.now() - stats.mtimeMs > SCRATCH_LIFETIME_MS) await this.remove(key);
    }
  }

  close(): void {}

  bucket(): undefined {
    return undefined;
  }

  get(key: string): Promise<Buffer | undefined> {
    return this.guard(`read ${key}`, () => fs.readFile(this.pathOf(key)).catch(ifMissing));
  }

  async stat(key: string): Promise<ObjectInfo | undefined> {
    const stats = await this.statsOf(key);
    return stats?.isFile() ? infoOf(key, stats) : undefined;
  }

  async *read({ key, size, version }: ObjectInfo, start = 0, end = size): AsyncGenerator<Buffer> {
    const file = await fs.open(this.pathOf(key)).catch((error: unknown) => {
      if (codeOf(error) === "ENOENT") throw objectChanged(key);
      throw new HarvesterError("UPLOAD_UNREADABLE", messageOf(error), "Let this user read the file.");
    });
    const readChunk = async (at: number): Promise<Buffer> => {
      const chunk = takeChunk(Math.min(CHUNK_BYTES, end - at));
      const { bytesRead } = await this.guard(`read ${key}`, () => file.read(chunk, 0, chunk.length, at));
      const stats = await this.guard(`read ${key}`, () => file.stat({ bigint: true }));
      if (bytesRead === 0 || infoOf(key, stats).version !== version) throw objectChanged(key);
      return chunk.subarray(0, bytesRead);
    };
    let ahead: Promise<Buffer> | undefined;
    try {
      for (let at = start; at < end;) {
        const chunk = await (ahead ?? readChunk(at));
        at += chunk.length;
        // The next chunk is read while the caller works on this one. If that fails, the next `await` throws.
        ahead = at < end ? readChunk(at) : undefined;
        ahead?.catch(() => undefined);
        yield chunk;
      }
    } finally {
      await ahead?.catch(() => undefined);
      await file.close();
    }
  }

  async list(prefix: string): Promise<ObjectInfo[]> {
    const names = await this.guard(`list ${prefix}`, () => fs.readdir(this.pathOf(prefix)).catch(ifMissing));
    const describe = async (name: string): Promise<ObjectInfo[]> => {
      const stats = await this.statsOf(prefix + name);
      if (stats?.isDirectory()) return this.list(`${prefix}${name}/`);
      if (!stats && name.includes("\ufffd")) {
        const message = `The name of ${prefix}${name} in ${this.location} is not UTF-8`;
        throw new StoreError("STORE_FAILED", message, "Rename the file.");
      }
      return stats?.isFile() ? [infoOf(prefix + name, stats)] : [];
    };
    return (await pMap(names ?? [], describe, { concurrency: 16 })).flat().sort(byKey);
  }

  async listPage(prefix: string, after: string, limit: number): Promise<ObjectInfo[]> {
    const isAfter = ({ key }: ObjectInfo): boolean => Buffer.compare(Buffer.from(key), Buffer.from(after)) > 0;
    return (await this.list(prefix)).filter(isAfter).slice(0, limit);
  }

  async names(prefix: string, after: string, limit: number): Promise<string[]> {
    const names = await this.guard(`list ${prefix}`, () => fs.readdir(this.pathOf(prefix)).catch(ifMissing));
    return (names ?? [])
      .filter((name) => name > after)
      .sort()
      .slice(0, limit);
  }

  async folders(prefix: string): Promise<string[]> {
    const read = (): Promise<Dirent[] | undefined> =>
      fs.readdir(this.pathOf(prefix), { withFileTypes: true }).catch(ifMissing);
    const entries = (await this.guard(`list ${prefix}`, read)) ?? [];
    return entries
      .filter((entry) => entry.isDirectory())
      .map(({ name }) => name)
      .sort();
  }

  async put(key: string, body: Chunks): Promise<void> {
    await this.viaScratch(key, body, fs.rename);
  }

  create(key: string, body: Buffer | Chunks): Promise<boolean> {
    // Unlike an exclusive open, a hard link never exposes a half-written file.
    return this.viaScratch(key, Buffer.isBuffer(body) ? [body] : body, fs.link).then(
      () => true,
      (error: Error) => (codeOf(error.cause) === "EEXIST" ? false : Promise.reject(error)),
    );
  }

  remove(key: string): Promise<void> {
    const path = this.pathOf(key);
    return this.guard(`remove ${key}`, async () => {
      await fs
        .unlink(path)
        .then(() => syncFolder(dirname(path)))
        .catch(ifMissing);
      // A partition goes with its last file, since its name is data too.
      for (let folder = posix.dirname(key); PARTITION.test(folder); folder = posix.dirname(folder))
        await fs.rmdir(this.pathOf(folder)).catch(unlessInUse);
    });
  }

  async removeMany(keys: string[]): Promise<void> {
    for (const key of keys) await this.remove(key);
  }

  removeAll(prefix: string): Promise<void> {
    return this.guard(`remove ${prefix}`, () =>
      fs.rm(this.pathOf(prefix), { recursive: true, force: true, maxRetries: 3 }),
    );
  }

  async removeEmptyFolders(prefix: string): Promise<void> {
    for (const name of await this.folders(prefix)) await this.removeEmptyFolders(`${prefix}${name}/`);
    await this.guard(`remove ${prefix}`, () => fs.rmdir(this.pathOf(prefix)).catch(unlessInUse));
  }

  async stage(key: string, body: Chunks): Promise<void> {
    await this.write(key, body);
    await this.guard(`write ${key}`, () => syncFolder(dirname(this.pathOf(key))));
  }

  async isStaged({ staged }: StagedRef): Promise<boolean> {
    return (await this.stat(staged)) !== undefined;
  }

  async *readStaged({ staged }: StagedRef, start = 0, end = Infinity): AsyncGenerator<Buffer> {
    const object = await this.stat(staged);
    if (object) yield* this.read(object, start, Math.min(end, object.size));
  }

  removeStaged({ staged }: StagedRef): Promise<void> {
    return this.remove(staged);
  }

  /**
   * Needs no owner check: a run that takes over renames the same staged file first, so a displaced run's late rename
   * finds nothing.
   */
  promote({ staged }: StagedRef, key: string): Promise<boolean> {
    return this.guard(`publish ${key}`, async () => {
      const target = this.pathOf(key);
      await makeFolder(dirname(target));
      const moved = await fs.rename(this.pathOf(staged), target).then(() => true, ifMissing);
      await syncFolder(dirname(target));
      return moved === true;
    });
  }

  abortPromotions(): Promise<void> {
    return Promise.resolve();
  }

  private pathOf(key: string): string {
    if (key.split(/[/\\]/).includes("..")) {
      throw new HarvesterError("NAME_INVALID", `${key} leads out of its folder`, "Rename the file.");
    }
    return join(this.location, key);
  }

  private statsOf(key: string): Promise<BigIntStats | undefined> {
    return this.guard(`look up ${key}`, () => fs.stat(this.pathOf(key), { bigint: true }).catch(ifMissing));
  }

  private async viaScratch(
    key: string,
    body: Chunks,
    place: (from: string, to: string) => Promise<void>,
  ): Promise<void> {
    const target = this.pathOf(key);
    const scratch = `${SCRATCH}/${randomUUID()}`;
    try {
      await this.write(scratch, body);
      await this.guard(`write ${key}`, async () => {
        await makeFolder(dirname(target));
        await place(this.pathOf(scratch), target);
        await syncFolder(dirname(target));
      });
    } finally {
      await fs.unlink(this.pathOf(scratch)).catch(() => undefined);
    }
  }

  /** An error of `body` passes through as it is; only the disk's own become store errors. */
  private async write(key: string, body: Chunks): Promise<void> {
    const what = `write ${key}`;
    const file = await this.guard(what, async () => {
      await makeFolder(dirname(this.pathOf(key)));
      return FileWriter.create(this.pathOf(key));
    });
    try {
      for await (const chunk of body) await this.guard(what, () => file.write(chunk));
      await this.guard(what, () => file.sync());
    } finally {
      await file.close();
    }
  }

  private async guard<T>(what: string, action: () => Promise<T>): Promise<T> {
    try {
      return await action();
    } catch (cause) {
      if (cause instanceof HarvesterError) throw cause;
      const hint = HINTS[codeOf(cause) ?? ""] ?? "Check that HARVESTER_STORE names a folder that this user can write.";
      throw new StoreError("STORE_FAILED", `Could not ${what} in ${this.location}: ${messageOf(cause)}`, hint, {
        cause,
      });
    }
  }
}

function infoOf(key: string, { size, mtimeNs, ctimeNs }: BigIntStats): ObjectInfo {
  // The change time catches a copy that kept the size and the modification time.
  return { key, size: Number(size), version: `${size}-${mtimeNs}-${ctimeNs}` };
}

async function makeFolder(path: string): Promise<void> {
  const first = await fs.mkdir(path, { recursive: true });
  if (first === undefined) return;
  for (let made = path; made.length >= first.length; made = dirname(made)) await syncFolder(dirname(made));
}

/** A new name survives a power cut only once its folder is synced. Windows has no such call. */
async function syncFolder(path: string): Promise<void> {
  if (process.platform === "win32") return;
  const folder = await fs.open(path);
  await folder.sync().finally(() => folder.close());
}
