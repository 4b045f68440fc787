import { hash } from "node:crypto";
import pMap from "p-map";
import { digest } from "../../lib/digest.js";
import type { Labels } from "../../schema/documents/labels.js";
import { keys } from "../../storage/keys.js";
import { encodeRecord, getRecord } from "../../storage/records.js";
import type { ObjectStore } from "../../storage/stores/store.js";

/** What was given with a source file, unredacted. It belongs to the file's name, and so outlasts a new version. */
export interface FileLabels extends Labels {
  /** The file's own time. It holds only for the content with this hash. */
  modified?: { sha256: string; at: string };
}

interface LabelEntry {
  /** The source file's true name. */
  name: string;
  labels: FileLabels;
  /** The version of its shard that last changed it. */
  changed_in: number;
}

export interface Shard {
  version: number;
  entries: Map<string, LabelEntry>;
}

/** Gives a file's new labels, or undefined for none. It is called again if another process wrote first. */
type Relabel = (name: string, current?: FileLabels) => Promise<FileLabels | undefined> | FileLabels | undefined;

interface UpdateOptions {
  /** Writes a version even if nothing changes, which makes every edit that is under way start again. */
  isFence?: boolean;
  /** Called between reading a shard and writing it. It may throw. */
  guard?: () => Promise<void>;
}

/** Part of the stored format. */
const SHARDS = 64;
export const SHARDS_AT_ONCE = 8;

/**
 * A pipeline's labels in the object store, which is their truth. Files are spread over shards by name. Each edit creates
 * a shard's next version, so of two edits one wins and the other starts again. Older versions are then removed, since
 * they may hold what was deleted. That frees their numbers, so a version counts only while it is listed as the highest.
 */
export class LabelStore {
  private readonly cache = new Map<string, Shard>();

  constructor(
    private readonly store: ObjectStore,
    private readonly pipeline: string,
  ) {}

  /** The highest version of each shard, from one listing. A shard that is being written may be missing. */
  async versions(): Promise<Map<string, number>> {
    const prefix = keys.labels(this.pipeline);
    const places = (await this.store.list(prefix)).map(({ key }) => key.slice(prefix.length).split("/"));
    return new Map(places.map(([shard, name]) => [shard!, Number.parseInt(name!, 10)]));
  }

  /** The labels of those files that have some. */
  async get(names: string[]): Promise<Map<string, FileLabels>> {
    const existing = new Set(await this.store.folders(keys.labels(this.pipeline)));
    const found = new Map<string, FileLabels>();
    const readShard = async ([shard, wanted]: [string, string[]]): Promise<void> => {
      if (!existing.has(shard)) return;
      const { entries } = await this.read(shard);
      for (const name of wanted) if (entries.has(name)) found.set(name, entries.get(name)!.labels);
    };
    await pMap(byShard(names), readShard, { concurrency: SHARDS_AT_ONCE });
    return found;
  }

  /** The names of the files whose labels have changed since the shards had these versions. */
  async changedSince(seen: Record<string, number>): Promise<Set<string>> {
    const names = new Set<string>();
    for (const [shard, version] of await this.versions()) {
      if (version === seen[shard]) continue;
      for (const { name, changed_in } of (await this.read(shard)).entries.values())
        if (changed_in > (seen[shard] ?? 0)) names.add(name);
    }
    return names;
  }

  async read(shard: string): Promise<Shard> {
    for (let version = await this.highest(shard); ;) {
      if (version === 0) return { version, entries: new Map() };
      const cached = this.cache.get(shard);
      if (cached?.version === version) return cached;
      const stored = await getRecord<{ files: LabelEntry[] }>(this.store, this.keyOf(shard, version));
      const highest = await this.highest(shard);
      if (stored && highest === version) return this.remember(shard, version, stored.files);
      version = highest;
    }
  }

  /** Changes these files' labels, with one write for each shard. Repeating `relabel` must change nothing more. */
  async update(names: string[], relabel: Relabel, options: UpdateOptions = {}): Promise<void> {
    await pMap(byShard(names), ([shard, some]) => this.updateShard(shard, some, relabel, options), {
      concurrency: SHARDS_AT_ONCE,
    });
  }

  /** Like `update`, for files of one shard. It also removes the old versions that a crash has left. */
  async updateShard(shard: string, names: string[], relabel: Relabel, options: UpdateOptions = {}): Promise<Shard> {
    for (;;) {
      const current = await this.read(shard);
      const version = current.version + 1;
      const entries = new Map(current.entries);
      let isChanged = false;
      for (const name of names) {
        const before = entries.get(name)?.labels;
        const labels = await relabel(name, before);
        if (digest([labels]) === digest([before])) continue;
        isChanged = true;
        if (labels) entries.set(name, { name, labels, changed_in: version });
        else entries.delete(name);
      }
      if (!isChanged && !options.isFence) {
        if (current.version > 0) await this.removeOldVersions(shard);
        return current;
      }
      await options.guard?.();
      const files = [...entries.values()];
      const isCreated = await this.store.create(this.keyOf(shard, version), encodeRecord({ files }));
      if (isCreated && (await this.removeOldVersions(shard)) === version) return this.remember(shard, version, files);
    }
  }

  /** Returns the version that stays. */
  private async removeOldVersions(shard: string): Promise<number> {
    const versions = await this.versionsOf(shard);
    const highest = versions.pop() ?? 0;
    for (const version of versions) await this.store.remove(this.keyOf(shard, version));
    return highest;
  }

  private remember(shard: string, version: number, files: LabelEntry[]): Shard {
    const read = { version, entries: new Map(files.map((entry) => [entry.name, entry])) };
    this.cache.set(shard, read);
    return read;
  }

  private async highest(shard: string): Promise<number> {
    return (await this.versionsOf(shard)).at(-1) ?? 0;
  }

  private async versionsOf(shard: string): Promise<number[]> {
    const names = await this.store.names(keys.labelShard(this.pipeline, shard), "", Infinity);
    return names.map((name) => Number.parseInt(name, 10));
  }

  private keyOf(shard: string, version: number): string {
    return keys.labelVersion(this.pipeline, shard, version);
  }
}

function byShard(names: string[]): Map<string, string[]> {
  const shards = new Map<string, string[]>();
  for (const name of names) {
    const shard = String(hash("sha256", name, "buffer")[0]! % SHARDS).padStart(2, "0");
    if (!shards.has(shard)) shards.set(shard, []);
    shards.get(shard)!.push(name);
  }
  return shards;
}
