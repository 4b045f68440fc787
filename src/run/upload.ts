import { readdir, stat } from "node:fs/promises";
import { basename, dirname, join, normalize, sep } from "node:path";
import { sha256Of } from "../formats/content.js";
import { localInput } from "../formats/local-input.js";
import { innermostPartitionFolders } from "../formats/partitions.js";
import { codeOf, messageOf, UsageError } from "../lib/problem.js";
import { checkKey } from "../storage/log/key-allocator.js";
import type { ObjectStore } from "../storage/stores/store.js";

export interface LocalFile {
  path: string;
  /** Its name under `upload/<id>/`. */
  name: string;
}

/**
 * A file's upload name: its base name, prefixed with the `key=value` folders directly above it, since those partition
 * values are part of its data.
 */
export function uploadNameOf(path: string): string {
  return [...innermostPartitionFolders(foldersOf(dirname(path))), basename(path)].join("/");
}

function foldersOf(path: string): string[] {
  return normalize(path)
    .split(sep)
    .filter((folder) => folder !== "");
}

/** Lists the files to upload. A folder yields all its non-hidden files, each named by its path within the folder. */
export async function findLocalFiles(paths: string[]): Promise<LocalFile[]> {
  const files = new Map<string, string>();
  async function visit(path: string, name: string | undefined): Promise<void> {
    const stats = await stat(path).catch((error: unknown) => {
      const reason = codeOf(error) === "ENOENT" ? "there is no such file" : messageOf(error);
      throw new UsageError("FILE_UNREADABLE", `Cannot read ${path}: ${reason}`, "Check the path.");
    });
    if (stats.isDirectory()) {
      const folder = name ?? innermostPartitionFolders(foldersOf(path)).join("/");
      for (const entry of await readdir(path))
        if (!entry.startsWith(".")) await visit(join(path, entry), folder ? `${folder}/${entry}` : entry);
      return;
    }
    if (!stats.isFile())
      throw new UsageError("FILE_UNREADABLE", `${path} is not a regular file`, "Save it to a file first.");
    const key = name ?? uploadNameOf(path);
    if ((files.get(key) ?? path) !== path) {
      const message = `${files.get(key)} and ${path} would both be uploaded as ${key}`;
      throw new UsageError("FILE_NAME_CLASH", message, "Name the folder that holds them both, or rename one.");
    }
    files.set(key, path);
  }
  for (const path of paths) await visit(path, undefined);
  return [...files].map(([name, path]) => ({ name, path }));
}

/** Leaves an upload that already has this content as it is, so that it is not harvested again. */
export async function uploadFile(store: ObjectStore, key: string, path: string, signal: AbortSignal): Promise<void> {
  checkKey(key);
  const input = await localInput(path);
  async function* bytes(): AsyncGenerator<Buffer> {
    for await (const chunk of input.bytes()) {
      signal.throwIfAborted();
      yield chunk;
    }
  }
  const stored = await store.stat(key);
  if (stored?.size === input.size && (await sha256Of(store.read(stored))) === (await sha256Of(bytes()))) return;
  await store.put(key, bytes());
}

/** Identifies the upload that was harvested. With `sha256`, any upload with the same bytes matches too. */
export interface KnownUpload {
  version: string;
  sha256?: string;
}

/** Removes an upload, unless another has taken its name. `checkOwner` is asked last, so a displaced run removes none. */
export async function removeUpload(
  store: ObjectStore,
  key: string,
  { version, sha256 }: KnownUpload,
  checkOwner?: () => Promise<void>,
): Promise<void> {
  const upload = await store.stat(key);
  if (!upload) return;
  if (upload.version !== version && (!sha256 || sha256 !== (await sha256Of(store.read(upload))))) return;
  await checkOwner?.();
  await store.remove(key);
}
