import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { pMapIterable } from "p-map";
import { LF } from "../formats/ascii.js";
import { countLineEnds } from "../formats/line-ends.js";
import { digest } from "../lib/digest.js";
import { codeOf } from "../lib/problem.js";
import { byOriginal, timedOriginalsOf } from "../outputs/originals.js";
import { decodeOutput, extensionOf, outputLike, stageLines } from "../outputs/output.js";
import { fileNameIn, partitionOf } from "../outputs/partitions/folders.js";
import { checkedBytes } from "../outputs/read-stored.js";
import { typesInFooter } from "../outputs/stage-parquet.js";
import { recordsLeftOf } from "../schema/stored/counts.js";
import { unaccounted } from "../schema/stored/coverage.js";
import type { Original, OriginalRef } from "../schema/stored/erasures.js";
import {
  type Change,
  type HarvestedFile,
  plainFile,
  type RemovalReason,
  type SourceRecord,
  type StagedFile,
  type StagedPart,
} from "../schema/stored/log.js";
import { noCounts } from "../schema/stored/receipt.js";
import { keys } from "../storage/keys.js";
import { KeyAllocator } from "../storage/log/key-allocator.js";
import type { Session } from "./session.js";

/** What an earlier erase and the key's generation have added to it. */
const SUFFIXES = /(\.e\d+)?(\.g\d+)?$/;
const FILES_AT_ONCE = 16;
/** Files up to this size are fetched ahead, since their time is all in the round trip. */
const FETCHED_AHEAD_BYTES = 256 * 1024;

export interface Rewriting {
  reason: RemovalReason;
  /** Goes before the extension of each new key, such as `c42`. No file may be rewritten twice under one tag. */
  tag: string;
  /** Whether an original stays. At least one of each new file must. */
  keeps?: (original: Original) => boolean;
  /** The offsets at which the lines start that are to be left out. */
  drops?: (lines: Buffer) => Set<number>;
  /** Where a file of this partition goes if it is left with no records. Default: it stays. */
  movesEmptied?: (partition: string) => string;
  /** Changes the records that stay. */
  edits?: (lines: Buffer) => Buffer;
  /** Stages the records of a new file. Default: in the form of `like`, the first file that they come from. */
  stage?: (lines: AsyncIterable<Buffer>, like: HarvestedFile) => Promise<StagedPart>;
}

export interface Rewritten {
  replaces: string[];
  staged: StagedFile;
  file: HarvestedFile;
  originals: Original[];
  /** The first commit that has lost a record to `drops`. */
  firstLoss?: number;
}

/**
 * Stages stored data files anew, under new keys. Its changes add no records, and embed the next commit's number, so they
 * must go into that commit.
 */
export class FileRewriter {
  private readonly keyAllocator: KeyAllocator;

  constructor(
    private readonly session: Session,
    private readonly rewriting: Rewriting,
  ) {
    this.keyAllocator = new KeyAllocator(session.writer.state, session.store.s3?.prefix);
  }

  /** Rewrites each of these files by itself. They are some of `source`'s, or else a stream's. */
  async rewriteEach(files: HarvestedFile[], source?: SourceRecord): Promise<Change> {
    const rewritten: Rewritten[] = [];
    for (const file of files) rewritten.push(await this.join([file], source?.name));
    return this.changeOf(rewritten, source);
  }

  /** Makes one file of these. One that loses all its records stays as an empty one, which tells a lagging target that none is due. */
  async join(files: HarvestedFile[], source = ""): Promise<Rewritten> {
    const { session, rewriting } = this;
    const like = files[0]!;
    const kept: Original[] = [];
    /** For each original, the places among its records of those that are left out. */
    const dropped = new Map<Original, number[]>();
    const lines = this.linesOf(files, kept, dropped);
    const part = await (rewriting.stage ? rewriting.stage(lines, like) : stageLike(session, lines, like));
    const originals = kept.map((one) => ({ ...one, ranges: without(one.ranges, dropped.get(one) ?? []) }));
    const expected = originals.reduce((sum, original) => sum + recordsLeftOf(original), 0);
    if (part.records !== expected) throw unaccounted(`${expected} were to be rewritten, but ${part.records} were`);
    const first = originals[0]!;
    const staged = {
      key: this.newKey(source, this.inPartition(first.key, like, part), extensionOf(outputLike(like))),
      ...part,
    };
    const original = refOf(originals, session.batch.number);
    return {
      replaces: files.map(({ key }) => key),
      staged,
      file: {
        ...like,
        ...plainFile(staged),
        unwidened_sha256: undefined,
        types: part.types,
        bare_sha256: part.bare_sha256 ?? like.bare_sha256,
        commit: first.commit,
        original,
      },
      originals,
      firstLoss: kept.find((one) => dropped.has(one))?.commit,
    };
  }

  /** Puts `part`, which holds the same records in another form, in the place of a file, under its key. */
  async overwrite(file: HarvestedFile, part: StagedPart): Promise<Rewritten> {
    const { writer, batch } = this.session;
    if (part.records !== file.records)
      throw unaccounted(`${file.records} were to be rewritten, but ${part.records} were`);
    const originals = await timedOriginalsOf(writer.log, file);
    const staged = { key: file.key, ...part };
    const changed = {
      types: part.types,
      unwidened_sha256: file.unwidened_sha256 ?? file.sha256,
      original: refOf(originals, batch.number),
    };
    return { replaces: [file.key], staged, file: { ...file, ...plainFile(staged), ...changed }, originals };
  }

  /** With no `source`, the files are a stream's. */
  async changeOf(rewritten: Rewritten[], source?: SourceRecord): Promise<Change> {
    const publication = {
      files: rewritten.map(({ staged }) => staged),
      rejects: [],
      replaces: rewritten.flatMap(({ replaces }) => replaces),
      reason: this.rewriting.reason,
      counts: noCounts(),
      originals: Object.fromEntries(rewritten.map(({ file, originals }) => [file.key, originals])),
    };
    if (source) {
      const byOldKey = new Map(rewritten.map(({ replaces, file }) => [replaces[0], file]));
      const files = source.files.map((file) => byOldKey.get(file.key) ?? file);
      return { ...publication, source: { ...source, files } };
    }
    const files = rewritten.map(({ file }) => file);
    const name = files[0] ? await this.batchNameOf(files[0]) : "";
    return { ...publication, feed: "append", source: { name, files, rejects: [] } };
  }

  newKey(source: string, key: string, extension: string): string {
    const stem = key.slice(0, -extension.length).replace(SUFFIXES, "");
    const choose = (start: string): string =>
      this.keyAllocator.choose(source, `${start}.${this.rewriting.tag}`, extension);
    try {
      return choose(stem);
    } catch (error) {
      if (codeOf(error) !== "NAME_INVALID") throw error;
      // The upload's name leaves no room for the suffix.
      return choose(`${key.split("/", 2).join("/")}/${digest(key)}`);
    }
  }

  /** An original's key, in the partition where its new file belongs. */
  private inPartition(key: string, like: HarvestedFile, { records }: StagedPart): string {
    const partition = partitionOf(like);
    if (partition === undefined) return key;
    const moved = records === 0 ? this.rewriting.movesEmptied?.(partition) : undefined;
    return `${keys.harvest(this.session.writer.log.id)}${moved ?? partition}/${fileNameIn(key)}`;
  }

  /** The records that stay. It fills `kept` and `dropped` as it reads. */
  private async *linesOf(
    files: HarvestedFile[],
    kept: Original[],
    dropped: Map<Original, number[]>,
  ): AsyncGenerator<Buffer> {
    const { store, writer, signal } = this.session;
    const { keeps = () => true, drops, edits } = this.rewriting;
    async function open(file: HarvestedFile): Promise<[Original[], AsyncIterable<Buffer>]> {
      const stored = checkedBytes(store, file);
      const bytes = file.bytes <= FETCHED_AHEAD_BYTES ? Readable.from([await buffer(stored)]) : stored;
      return [await timedOriginalsOf(writer.log, file), decodeOutput(bytes, file)];
    }
    const seen = new Map<Original, number>();
    for await (const [originals, blocks] of pMapIterable(files, open, { concurrency: FILES_AT_ONCE })) {
      for (const original of originals) if (keeps(original)) kept.push(original);
      for await (const { original, lines } of byOriginal(originals, blocks)) {
        signal.throwIfAborted();
        if (!keeps(original)) continue;
        const before = seen.get(original) ?? 0;
        const starts = drops?.(lines);
        if (starts) seen.set(original, before + countLineEnds(lines));
        if (starts?.size && !dropped.has(original)) dropped.set(original, []);
        const left = starts?.size
          ? withoutLines(lines, starts, (line) => dropped.get(original)!.push(before + line))
          : lines;
        yield edits?.(left) ?? left;
      }
    }
  }

  private async batchNameOf({ commit }: HarvestedFile): Promise<string> {
    const entry = await this.session.writer.log.entry(commit);
    return (entry.type === "commit" && entry.changes.find(({ files }) => files.length > 0)?.source.name) || "";
  }
}

/** Parquet keeps its column types, which are those of the pipeline's other files. */
async function stageLike(session: Session, lines: AsyncIterable<Buffer>, like: HarvestedFile): Promise<StagedPart> {
  const types = like.content === "parquet" ? await typesInFooter(checkedBytes(session.store, like)) : undefined;
  return stageLines(
    session.stage,
    lines,
    { ...outputLike(like), lineage: like.bare_sha256 ? true : undefined },
    { types, threads: session.tuning.threads },
  );
}

function refOf(originals: Original[], listed_in: number): OriginalRef {
  const first = originals[0]!;
  const last = originals.at(-1)!;
  const joined = { count: originals.length, last_commit: last.commit, first_at: first.at, last_at: last.at };
  return { key: first.key, listed_in, ...(originals.length > 1 && { joined }) };
}

/** Takes out the lines that start at these offsets. `onDropped` gets the number of each, counted from 0. */
function withoutLines(lines: Buffer, starts: Set<number>, onDropped: (line: number) => void): Buffer {
  const pieces: Buffer[] = [];
  let from = 0;
  for (let at = 0, line = 0; at < lines.length; line++) {
    const end = lines.indexOf(LF, at) + 1;
    if (starts.has(at)) {
      onDropped(line);
      pieces.push(lines.subarray(from, at));
      from = end;
    }
    at = end;
  }
  return Buffer.concat([...pieces, lines.subarray(from)]);
}

/** The ranges less some of their records, which are given by their ascending places among all that the ranges hold. */
function without(ranges: Original["ranges"], places: number[]): Original["ranges"] {
  const left: Original["ranges"] = [];
  let before = 0;
  let next = 0;
  for (const [start, end] of ranges) {
    let from = start;
    for (; next < places.length && places[next]! < before + end - start; next++) {
      const number = start + places[next]! - before;
      if (number > from) left.push([from, number]);
      from = number + 1;
    }
    if (end > from) left.push([from, end]);
    before += end - start;
  }
  return left;
}
