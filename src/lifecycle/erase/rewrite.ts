import { LF } from "../../formats/ascii.js";
import { digest } from "../../lib/digest.js";
import { codeOf } from "../../lib/problem.js";
import { extensionOf, stageLines } from "../../outputs/output.js";
import { rejectsIn } from "../../outputs/read-stored.js";
import { RejectFile } from "../../outputs/staging.js";
import { blanked, numberedLinesOf } from "../../publish/numbered-lines.js";
import type { Session } from "../../run/session.js";
import type { Output } from "../../schema/config/config.js";
import type { Original } from "../../schema/stored/erasures.js";
import { type Change, type HarvestedFile, plainFile, type StagedFile } from "../../schema/stored/log.js";
import { noCounts, type StoredFile } from "../../schema/stored/receipt.js";
import type { Erasures } from "../../steps/erased/erasures.js";
import { KeyAllocator } from "../../storage/log/key-allocator.js";
import type { Holder } from "./holders.js";

/** What an earlier erase and the key's generation have added to it. */
const SUFFIXES = /(\.e\d+)?(\.g\d+)?$/;

interface Rewritten {
  staged: StagedFile;
  file: HarvestedFile;
  original: Original;
}

/** Stages files without their erased records and rejects, under new keys. */
export class Rewriter {
  private readonly keyAllocator: KeyAllocator;

  /** `began` is the number of the erase's first commit, which goes into the keys. */
  constructor(
    private readonly session: Session,
    private readonly erasures: Erasures,
    private readonly began: number,
  ) {
    this.keyAllocator = new KeyAllocator(session.writer.state, session.store.s3?.prefix);
  }

  /** The change embeds the next commit's number, so it must go into that commit. */
  async changeOf(holder: Holder): Promise<Change> {
    const rewritten = new Map<string, Rewritten>();
    const rejects = new Map<string, StagedFile | undefined>();
    for (const file of holder.files) rewritten.set(file.key, await this.rewriteRecords(file, holder.name));
    for (const file of holder.rejectFiles) rejects.set(file.key, await this.rewriteRejects(file, holder.name));
    const all = [...rewritten.values()];
    const stagedRejects = [...rejects.values()].filter((file) => file !== undefined);
    const publication = {
      files: all.map(({ staged }) => staged),
      rejects: stagedRejects,
      replaces: [...rewritten.keys(), ...rejects.keys()],
      reason: "erased" as const,
      counts: noCounts(),
      originals: Object.fromEntries(all.map(({ file, original }) => [file.key, [original]])),
    };
    const { source } = holder;
    if (!source) {
      const name = holder.name || (await this.batchNameOf(holder.files[0]!));
      const set = { name, files: all.map(({ file }) => file), rejects: stagedRejects.map(plainFile) };
      return { ...publication, feed: "append", source: set };
    }
    const files = source.files.map((file) => rewritten.get(file.key)?.file ?? file);
    const rejectsLeft = source.rejects.flatMap((file) =>
      rejects.has(file.key) ? (rejects.get(file.key) ?? []) : file,
    );
    const table = rejectsLeft.length > 0 ? source.table : undefined;
    return { ...publication, source: { ...source, files, rejects: rejectsLeft.map(plainFile), table } };
  }

  /** A file that loses all its records stays as an empty one, which tells a lagging target that none is due. */
  private async rewriteRecords(file: HarvestedFile, source: string): Promise<Rewritten> {
    const { session, erasures } = this;
    const { log } = session.writer;
    const output: Output = { format: file.content as Output["format"], compression: file.gzip ? "gzip" : "none" };
    const ranges: Original["ranges"] = [];
    let number = 0;
    function withoutEmptyLines(lines: Buffer): Buffer {
      const runs: Buffer[] = [];
      for (let at = 0; at < lines.length;) {
        for (; lines[at] === LF; at++) number++;
        const start = at;
        const first = number;
        for (; at < lines.length && lines[at] !== LF; number++) at = lines.indexOf(LF, at) + 1;
        runs.push(lines.subarray(start, at));
        const last = ranges.at(-1);
        if (last?.[1] === first) last[1] = number;
        else if (number > first) ranges.push([first, number]);
      }
      return Buffer.concat(runs);
    }
    async function* remaining(): AsyncGenerator<Buffer> {
      for await (const lines of numberedLinesOf(log, file)) {
        session.signal.throwIfAborted();
        yield withoutEmptyLines(blanked(lines, erasures.find(lines)));
      }
    }
    const part = await stageLines(session.stage, remaining(), output);
    const { key, sha256, records } = file.original ?? file;
    const staged = { key: this.newKey(source, key, extensionOf(output)), ...part };
    const { at } = await log.entry(file.commit);
    return {
      staged,
      file: { ...file, ...plainFile(staged), original: { key, sha256, records, listed_in: session.batch.number } },
      original: { commit: file.commit, key, sha256, at, ranges },
    };
  }

  /** Undefined if no reject is left. */
  private async rewriteRejects(file: StoredFile, source: string): Promise<StagedFile | undefined> {
    const rejectFile = new RejectFile(this.session.stage);
    try {
      for await (const some of rejectsIn(this.session.store, [file]))
        await rejectFile.add(some.flatMap((reject) => this.erasures.screen(reject) ?? []));
      const part = await rejectFile.end();
      return part && { key: this.newKey(source, file.key, ".jsonl"), ...part };
    } finally {
      await rejectFile.abandon();
    }
  }

  private newKey(source: string, key: string, extension: string): string {
    const stem = key.slice(0, -extension.length).replace(SUFFIXES, "");
    const choose = (start: string): string => this.keyAllocator.choose(source, `${start}.e${this.began}`, extension);
    try {
      return choose(stem);
    } catch (error) {
      if (codeOf(error) !== "NAME_INVALID") throw error;
      // The upload's name leaves no room for the suffix.
      return choose(`${key.split("/", 2).join("/")}/${digest(key)}`);
    }
  }

  private async batchNameOf({ commit }: HarvestedFile): Promise<string> {
    const entry = await this.session.writer.log.entry(commit);
    return (entry.type === "commit" && entry.changes.find(({ files }) => files.length > 0)?.source.name) || "";
  }
}
