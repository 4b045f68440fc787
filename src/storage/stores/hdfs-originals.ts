import { randomUUID } from "node:crypto";
import { hdfsFolderOf, READ_BYTES, WebHdfs } from "../../clients/webhdfs.js";
import { digest } from "../../lib/digest.js";
import { StoreError } from "../../lib/problem.js";
import { ORIGINALS } from "../keys.js";
import { byKey, objectChanged, type ObjectInfo, type ObjectStore } from "./store.js";

/** Wraps a store so that its keys under `originals/` are files in HDFS. */
export function withOriginalsOnHdfs(store: ObjectStore, url: URL): ObjectStore {
  const hdfs = new WebHdfs(url);
  const pathOf = (key: string): string => hdfsPathOf(key).replace(/\/$/, "");
  const incoming = (key: string): string => `.incoming/${digest(key)}`;

  async function list(prefix: string): Promise<ObjectInfo[]> {
    const found: ObjectInfo[][] = [];
    for (const { pathSuffix, type, length, fileId } of await hdfs.list(pathOf(prefix))) {
      const key = prefix + decodeURIComponent(pathSuffix);
      found.push(type === "FILE" ? [{ key, size: length, version: String(fileId) }] : await list(`${key}/`));
    }
    return found.flat().sort(byKey);
  }

  async function* read({ key, size }: ObjectInfo, start = 0, end = size): AsyncGenerator<Buffer> {
    for (let at = start; at < end;) {
      const bytes = await hdfs.read(pathOf(key), at, Math.min(READ_BYTES, end - at));
      if (!bytes?.length) throw objectChanged(key);
      at += bytes.length;
      yield bytes;
    }
  }

  async function removeEmptyFolders(path: string): Promise<void> {
    for (const { pathSuffix, type } of await hdfs.list(path))
      if (type !== "FILE") await removeEmptyFolders(`${path}/${pathSuffix}`);
    if ((await hdfs.list(path)).length === 0) await hdfs.remove(path);
  }

  const routed: Partial<ObjectStore> = {
    list: (prefix, markers) => (isOriginal(prefix) ? list(prefix) : store.list(prefix, markers)),
    read: (object, start, end) => (isOriginal(object.key) ? read(object, start, end) : store.read(object, start, end)),
    remove: (key) => (isOriginal(key) ? hdfs.remove(pathOf(key)) : store.remove(key)),
    abortPromotions: (key) => (isOriginal(key) ? hdfs.remove(incoming(key), true) : store.abortPromotions(key)),
    async removeEmptyFolders(prefix) {
      await (isOriginal(prefix) ? removeEmptyFolders(pathOf(prefix)) : store.removeEmptyFolders?.(prefix));
    },
    async removeMany(keys) {
      for (const key of keys.filter(isOriginal)) await hdfs.remove(pathOf(key));
      await store.removeMany(keys.filter((key) => !isOriginal(key)));
    },
    async stat(key) {
      if (!isOriginal(key)) return store.stat(key);
      const status = await hdfs.status(pathOf(key));
      return status && { key, size: status.length, version: String(status.fileId) };
    },
    async promote(file, key, checkOwner) {
      if (!isOriginal(key)) return store.promote(file, key, checkOwner);
      if (!(await store.isStaged(file))) return false;
      const copy = `${incoming(key)}/${randomUUID()}`;
      await hdfs.write(copy, () => store.readStaged(file));
      // The copy exists before the owner check, so a run that takes over either removes the copy or fails this check.
      await checkOwner();
      const isWhole = (await hdfs.status(copy))?.length === file.bytes;
      // If a rename's reply was lost, its retry finds no file to rename. So check the destination too.
      const isRenamed =
        isWhole && ((await hdfs.rename(copy, pathOf(key))) || (await hdfs.status(pathOf(key)))?.length === file.bytes);
      await checkOwner();
      if (!isRenamed)
        throw new StoreError("STORE_FAILED", `${key} did not arrive whole in HDFS`, "Run again, which completes it.");
      await hdfs.remove(incoming(key), true);
      await store.removeStaged(file);
      return true;
    },
    close() {
      hdfs.close();
      store.close();
    },
  };
  return new Proxy(store, {
    get(target, name: keyof ObjectStore) {
      const member: unknown = Reflect.get(name in routed ? routed : target, name);
      return typeof member === "function" ? (member.bind(target) as unknown) : member;
    },
  });
}

function isOriginal(key: string): boolean {
  return key.startsWith(ORIGINALS);
}

/** HDFS allows no colon in a name. */
function hdfsPathOf(key: string): string {
  return key.slice(ORIGINALS.length).replace(/[%:]/g, encodeURIComponent);
}

export function fullHdfsPath(url: URL, key: string): string | undefined {
  return isOriginal(key) ? `${hdfsFolderOf(url)}/${hdfsPathOf(key)}` : undefined;
}
