import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { Agent } from "node:http";
import { dirname, join, relative } from "node:path";
import { buffer } from "node:stream/consumers";
import { Client } from "minio";
import pMap from "p-map";
import { PASSWORD, USER } from "../services/server.js";
import type { Listing } from "./checker.js";

/** A store as any other program sees it. */
export interface PlainStore {
  env: Record<string, string>;
  /** `hasBucket` is for very large files. */
  upload(name: string, content: string, hasBucket?: boolean): Promise<void>;
  read(prefix: string): Promise<Listing>;
}

export function folderStore(root: string, id: string): PlainStore {
  const store = join(root, "store");
  return {
    env: { HARVESTER_STORE: store },
    upload: (name, content) => Promise.resolve(writeWhole(join(store, "upload", id, name), content, root)),
    read(prefix) {
      mkdirSync(join(store, prefix), { recursive: true });
      const files = readdirSync(join(store, prefix), { recursive: true, withFileTypes: true }).filter((entry) =>
        entry.isFile(),
      );
      const paths = files.map(({ parentPath, name }) => join(parentPath, name));
      return Promise.resolve(new Map(paths.map((path) => [relative(store, path), readFileSync(path)])));
    },
  };
}

export function writeWhole(path: string, content: string, scratch: string): void {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(join(scratch, "arriving"), content);
  renameSync(join(scratch, "arriving"), path);
}

export async function s3Store(url: string, id: string): Promise<PlainStore> {
  const { hostname, port } = new URL(url);
  // A client of its own for each use, since the server may have restarted.
  const client = (): Client =>
    new Client({
      endPoint: hostname,
      port: Number(port),
      useSSL: false,
      transportAgent: new Agent(),
      accessKey: USER,
      secretKey: PASSWORD,
    });
  for (const bucket of [id, `harvester-${id}`]) await client().makeBucket(bucket);
  return {
    env: { HARVESTER_STORE: `s3://${id}`, HARVESTER_MINIO_ACCESS_KEY: USER, HARVESTER_MINIO_SECRET_KEY: PASSWORD },
    async upload(name, content, hasBucket) {
      await client().putObject(hasBucket ? `harvester-${id}` : id, hasBucket ? name : `upload/${id}/${name}`, content);
    },
    async read(prefix) {
      const minio = client();
      const objects = (await minio.listObjectsV2(id, prefix, true).toArray()) as { name: string }[];
      return new Map(
        await pMap(objects, async ({ name }) => [name, await buffer(await minio.getObject(id, name))] as const, {
          concurrency: 4,
        }),
      );
    },
  };
}

/** A small file system of its own, which can really be filled. Mounting it takes root. */
export class SmallDisk {
  private static readonly mounted = new Set<SmallDisk>();

  constructor(private readonly folder: string) {
    execFileSync("mount", ["-t", "tmpfs", "-o", "size=48m", "tmpfs", folder], { stdio: "pipe" });
    SmallDisk.mounted.add(this);
  }

  static canMountAt(folder: string): boolean {
    try {
      new SmallDisk(folder).unmount();
      return true;
    } catch {
      return false;
    }
  }

  static unmountAll(): void {
    for (const disk of this.mounted) disk.unmount();
  }

  /** Returns what frees it again. */
  fill(): () => void {
    const ballast = join(this.folder, "ballast");
    spawnSync("dd", ["if=/dev/zero", `of=${ballast}`, "bs=1M"]);
    return () => rmSync(ballast, { force: true });
  }

  unmount(): void {
    if (SmallDisk.mounted.delete(this)) execFileSync("umount", ["--lazy", this.folder]);
  }
}
