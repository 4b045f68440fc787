import { setTimeout as sleep } from "node:timers/promises";
import { MIB } from "../lib/limits.js";
import { codeOf, HarvesterError } from "../lib/problem.js";
import type { HarvestedFile } from "../schema/stored/log.js";
import type { CommitLog } from "../storage/log/commit-log.js";
import { filesThatMayHold } from "../storage/log/stored-files.js";
import { objectChanged, type ObjectInfo } from "../storage/stores/store.js";
import { byOriginal, type OriginalRanges, originalsOf } from "./originals.js";
import { decodeOutput } from "./output.js";

const READ_AHEAD_BYTES = 64 * MIB;
const LISTED_ORIGINALS = 100_000;
const PUBLISH_WAIT = { tries: 200, ms: 50 };

/** Where an original's records are now. */
export interface Whereabouts {
  file: HarvestedFile;
  original: OriginalRanges;
}

/**
 * Reads originals from the files that hold them now. A compacted file can only be read from its start, so the originals
 * that follow the one asked for are held in memory. Ask for them in commit order.
 */
export class OriginalReader {
  /** By a rewritten file's key, its originals by theirs. */
  private readonly listings = new Map<string, Map<string, OriginalRanges>>();
  private listed = 0;
  /** By a compacted file's key, the lines of its next originals by theirs. */
  private readonly ahead = new Map<string, Map<string, Buffer>>();

  constructor(private readonly log: CommitLog) {}

  /** Undefined if the original has been replaced or removed. `upload` is its source file's name, if it has one. */
  async find(added: Pick<HarvestedFile, "commit" | "key">, upload?: string): Promise<Whereabouts | undefined> {
    for (const file of await filesThatMayHold(this.log, added, upload)) {
      const original = (await this.listingOf(file)).get(added.key);
      if (original) return { file, original };
    }
    return undefined;
  }

  /** What is left of the original, as JSON Lines. Throws at once if its file is missing. */
  async open({ file, original }: Whereabouts): Promise<AsyncIterable<Buffer> | Buffer[]> {
    const held = this.ahead.get(file.key);
    const lines = held?.get(original.key);
    held?.delete(original.key);
    if (!lines || held?.size === 0) this.ahead.delete(file.key);
    if (lines) return [lines];
    if (original.ranges.length === 0) return [];
    const blocks = decodeOutput(this.log.store.read(await this.objectOf(file)), file);
    return file.original?.joined ? this.readAhead({ file, original }, blocks) : blocks;
  }

  private async *readAhead({ file, original }: Whereabouts, blocks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    const originals = [...(await this.listingOf(file)).values()];
    // Each partition has a file that is being read, and they share the memory.
    const isBeingRead = (other: HarvestedFile): boolean =>
      other.commit <= original.commit && (other.original?.joined?.last_commit ?? 0) >= original.commit;
    const files = [...this.log.state.streamFiles.values()].filter(isBeingRead).length;
    let room = READ_AHEAD_BYTES / Math.max(1, files);
    const next = new Map<string, Buffer[]>();
    let isReached = false;
    for await (const { original: holder, lines } of byOriginal(originals, blocks)) {
      if (holder.key === original.key) {
        isReached = true;
        yield lines;
      } else if (isReached) {
        room -= lines.length;
        if (room < 0) {
          next.delete(holder.key);
          break;
        }
        next.set(holder.key, [...(next.get(holder.key) ?? []), Buffer.from(lines)]);
      }
    }
    for (const key of this.ahead.keys()) if (!this.log.state.streamFiles.get(key)) this.ahead.delete(key);
    if (next.size > 0) this.ahead.set(file.key, new Map([...next].map(([key, parts]) => [key, Buffer.concat(parts)])));
  }

  private async listingOf(file: HarvestedFile): Promise<Map<string, OriginalRanges>> {
    const known = this.listings.get(file.key);
    if (known) return known;
    const listing = new Map((await originalsOf(this.log, file)).map((original) => [original.key, original]));
    if (!file.original?.joined) return listing;
    this.listed += listing.size;
    if (this.listed > LISTED_ORIGINALS) {
      this.listings.clear();
      this.listed = listing.size;
    }
    this.listings.set(file.key, listing);
    return listing;
  }

  /** Waits for a file whose commit is being published. */
  private async objectOf(file: HarvestedFile): Promise<ObjectInfo> {
    const { store, state } = this.log;
    const { lastCommit } = state;
    const staged = file.original && state.unapplied?.staged.find(({ key }) => key === file.key);
    for (let tries = 1; staged && (await store.isStaged(staged)); tries++) {
      if (tries === PUBLISH_WAIT.tries) throw objectChanged(file.key);
      await sleep(PUBLISH_WAIT.ms);
    }
    const object = await store.stat(file.key);
    if (object?.size === file.bytes) return object;
    if (state.lastCommit !== lastCommit) throw objectChanged(file.key);
    const message = `${file.key} is missing, or is not what the log says`;
    throw new HarvesterError(
      "FILE_DIFFERS",
      message,
      "Restore it from a backup, or give it up with `harvester remove`.",
    );
  }
}

export function isOfMissingFile(error: unknown): boolean {
  return ["FILE_DIFFERS", "UPLOAD_CHANGED"].includes(codeOf(error) ?? "");
}

/** For a reader that holds no claim: whether a commit after number `since` may explain the error. It catches up with the log. */
export async function hasMoved(log: CommitLog, error: unknown, since: number): Promise<boolean> {
  if (!isOfMissingFile(error)) return false;
  await log.catchUp();
  return log.state.lastCommit > since;
}
