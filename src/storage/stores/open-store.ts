import type { StoreSettings } from "../../schema/settings/settings.js";
import { FolderStore } from "./folder-store.js";
import type { ObjectStore } from "./store.js";

async function openMainStore(settings: StoreSettings): Promise<ObjectStore> {
  if ("folder" in settings) return new FolderStore(settings.folder);
  // Loaded on demand, so that a run on a folder starts without the minio package.
  const [{ S3Client }, { S3Store }] = await Promise.all([import("../../clients/s3.js"), import("./s3-store.js")]);
  return new S3Store(new S3Client(settings.server, settings.bucket, settings.prefix));
}

export async function openStore(settings: StoreSettings): Promise<ObjectStore> {
  const store = await openMainStore(settings);
  return settings.originals
    ? (await import("./hdfs-originals.js")).withOriginalsOnHdfs(store, settings.originals)
    : store;
}
