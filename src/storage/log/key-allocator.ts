import { HarvesterError } from "../../lib/problem.js";
import { storedFilesOf } from "../../schema/stored/log.js";
import type { PipelineState } from "./pipeline-state.js";

const MAX_KEY_BYTES = 1024;
const MAX_SEGMENT_BYTES = 255;

/** Allocates output keys. A key that could not be promoted is refused here, before its commit. */
export class KeyAllocator {
  private readonly owners = new Map<string, string>();
  private readonly folders = new Set<string>();
  /** The keys that were removed before this run. */
  private readonly removedKeys: Set<string>;

  /** `storePrefix` counts towards the length of a key. */
  constructor(
    private readonly state: PipelineState,
    private readonly storePrefix = "",
  ) {
    for (const source of state.sources.values()) {
      for (const { key } of storedFilesOf(source)) this.reserve(key, source.name);
    }
    this.removedKeys = state.sources.removedKeys();
    for (const key of this.removedKeys) for (const folder of foldersOf(key)) this.folders.add(folder);
  }

  /** `stem + extension`, or that with a generation suffix when the key was removed or is another source's. */
  choose(source: string, stem: string, extension: string): string {
    return this.firstFree(source, [stem], [extension], (owner) => owner === source)[0]!;
  }

  /** Like `choose`, but never a key that is in use. */
  chooseUnused(source: string, stem: string, extension: string): string {
    return this.firstFree(source, [stem], [extension], () => false)[0]!;
  }

  /**
   * Keys for a source file's numbered parts, one for each stem. No key in use is chosen, or a reader could see old and new parts side by
   * side.
   */
  chooseParts(source: string, stems: string[], extension: string): string[] {
    const endings = stems.map((_, i) => `.part-${String(i + 1).padStart(6, "0")}${extension}`);
    return this.firstFree(source, stems, endings, () => false);
  }

  private firstFree(
    source: string,
    stems: string[],
    endings: string[],
    mayOverwrite: (owner: string) => boolean,
  ): string[] {
    const blocker = stems.flatMap(foldersOf).find((folder) => this.owners.has(folder));
    if (blocker) throw unusable(`its output would need ${blocker} as a folder, and that is a file's name`);
    const removedByThisRun = new Set(this.state.sources.index.get(source)?.removed);
    const isFree = (key: string): boolean =>
      !this.removedKeys.has(key) &&
      !this.folders.has(key) &&
      !removedByThisRun.has(key) &&
      (!this.owners.has(key) || mayOverwrite(this.owners.get(key)!));
    // A purge has forgotten which keys were used. None had a generation as high as its entry's number.
    for (let generation = (this.state.facts.purged?.entry ?? 0) + 1; ; generation++) {
      const chosen = endings.map((ending, i) => `${stems[i]}${generation === 1 ? "" : `.g${generation}`}${ending}`);
      if (!chosen.every(isFree)) continue;
      for (const key of chosen) checkKey(this.storePrefix + key);
      for (const key of chosen) this.reserve(key, source);
      return chosen;
    }
  }

  private reserve(key: string, source: string): void {
    this.owners.set(key, source);
    for (const folder of foldersOf(key)) this.folders.add(folder);
  }
}

export function checkKey(key: string): void {
  const segments = key.split("/");
  if (Buffer.byteLength(key) > MAX_KEY_BYTES || segments.some((part) => Buffer.byteLength(part) > MAX_SEGMENT_BYTES)) {
    throw unusable(`its name is too long: a key holds ${MAX_KEY_BYTES} bytes, and each part ${MAX_SEGMENT_BYTES}`);
  }
  if (key.split(/[/\\]/).some((part) => /^\s*\.{0,2}\s*$/.test(part)))
    throw unusable("a part of its name is empty or only dots");
}

export function foldersOf(key: string): string[] {
  return [...key.matchAll(/\//g)].map(({ index }) => key.slice(0, index));
}

function unusable(reason: string): HarvesterError {
  return new HarvesterError("NAME_INVALID", reason, "Rename the upload.");
}
