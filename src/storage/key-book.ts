import { storedFilesOf } from "../schema/log.js";
import { HarvesterError } from "../schema/problem.js";
import type { PipelineState } from "./pipeline-state.js";

const MAX_KEY_BYTES = 1024;
const MAX_SEGMENT_BYTES = 255;

/** Chooses output keys. Whatever would stop a file from being published is refused here, before its commit. */
export class KeyBook {
  private readonly owners = new Map<string, string>();
  private readonly folders = new Set<string>();

  constructor(private readonly state: PipelineState) {
    for (const source of state.sources.values()) {
      for (const { key } of storedFilesOf(source)) this.reserve(key, source.name);
    }
    for (const key of state.removedKeys) for (const folder of foldersOf(key)) this.folders.add(folder);
  }

  /** `stem + extension`, or that with a generation suffix when the key was removed or is another source's. */
  choose(source: string, stem: string, extension: string): string {
    const blocker = foldersOf(stem).find((folder) => this.owners.has(folder));
    if (blocker) throw unusable(`its output would need ${blocker} as a folder, and that is a file's name`);
    for (let generation = 1; ; generation++) {
      const key = `${stem}${generation === 1 ? "" : `.g${generation}`}${extension}`;
      if (this.state.removedKeys.has(key) || this.folders.has(key)) continue;
      if ((this.owners.get(key) ?? source) !== source) continue;
      checkKey(key);
      this.reserve(key, source);
      return key;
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

function foldersOf(key: string): string[] {
  return [...key.matchAll(/\//g)].map(({ index }) => key.slice(0, index));
}

function unusable(reason: string): HarvesterError {
  return new HarvesterError("NAME_INVALID", reason, "Rename the upload.");
}
