import { MIB } from "../../lib/limits.js";
import type { ChosenTypes } from "../../outputs/parquet/choose-types.js";
import { digestOfTypes } from "../../outputs/parquet/column-types.js";
import { folderTypesOf } from "../../outputs/parquet/folder-types.js";
import { checkedBytes, stagedBytes } from "../../outputs/read-stored.js";
import { retype } from "../../outputs/stage-parquet.js";
import type { Stager } from "../../outputs/staging.js";
import type { Config } from "../../schema/config/config.js";
import { bytesIn } from "../../schema/stored/counts.js";
import { type Change, type CommitContent, plainFile, removedKeysOf, type StagedFile } from "../../schema/stored/log.js";
import type { ParquetFact } from "../../schema/stored/parquet-types.js";
import type { Notice } from "../../schema/stored/receipt.js";
import { type RecordSchema, widenAll } from "../../schema/stored/record-schema.js";
import { keys } from "../../storage/keys.js";
import { KeyAllocator } from "../../storage/log/key-allocator.js";
import { totalsOf } from "../../storage/log/pipeline-state.js";
import type { CommitGate } from "../batch.js";
import type { Session } from "../session.js";
import { noteNotices, widenedNotice } from "./notices.js";
import { renumber } from "./renumber.js";
import { parquetFilesOf, rewriteStored } from "./stored-files.js";

/** Rewriting a file costs as much as this many more bytes would. */
const BYTES_A_FILE = 64 * 1024;
/** A cancelled run still commits its complete files, unless it would have to restage more than this. */
const RESTAGED_AFTER_CANCEL = 16 * MIB;
const EXTENSION = ".parquet";

interface Target extends ChosenTypes {
  schema: RecordSchema;
  digest: string;
}

/**
 * Keeps all Parquet files of a pipeline under one set of column types, since readers take the first file's for the whole
 * folder. Stored files get the wider types before any record that needs them is committed, so every value in the folder
 * always fits the types of every file.
 */
export class Widener implements CommitGate {
  /** For the commits that `prepare` was last given. */
  private target?: Target;

  constructor(
    private readonly config: Config,
    private readonly session: Session,
  ) {}

  /**
   * Commits that need a widening wait until they hold as much as it would rewrite. The store then doubles between two
   * widenings, so all of a run's together cost no more than writing everything twice.
   */
  holds(contents: CommitContent[]): boolean {
    const { state } = this.session.writer;
    const files = contents.flatMap(({ changes }) => changes.filter(addsFiles).flatMap((change) => change.files));
    const stored = totalsOf(state);
    if (bytesIn(files) + files.length * BYTES_A_FILE >= stored.bytes + stored.files * BYTES_A_FILE) return false;
    if (contents.length > 1) return true;
    return files.length > 0 && state.facts.parquet !== undefined && !this.isSettled(this.targetFor(contents));
  }

  /** Brings the stored files to the types that these commits need. */
  async prepare(contents: CommitContent[]): Promise<void> {
    const adding = contents.flatMap(({ changes }) => changes.filter(addsFiles));
    if (adding.length === 0) return;
    const first = contents[0]!;
    const target = this.targetFor(contents);
    this.target = target;
    const before = this.targetOf(this.storedSchema);
    // Notes on the stored schema were told already, unless the types for it have changed with the config.
    const isTold = before.digest === this.session.writer.state.facts.parquet?.types;
    const told = before.notes.filter(({ kind }) => isTold && kind !== "unpinned");
    for (const notice of noteNotices(told, target.notes)) this.session.notify(notice);
    if (this.isSettled(target)) return;

    if (this.replacesAll(first)) return this.avoidOverwriting(first, target);
    const sources = adding.map(({ source }) => source.name);
    await this.rewrite(target, leavingWith(first), (files) =>
      widenedNotice(before.types, target.types, files, sources),
    );
  }

  /** Does the rest of a widening that an earlier run began. */
  async finishEarlier(): Promise<void> {
    if (!this.session.writer.state.facts.parquet?.unfinished) return;
    const message = "An earlier run began to widen the columns of the stored files. This run has finished that.";
    await this.rewrite(this.targetOf(this.storedSchema), new Set(), () => ({ code: "COLUMNS_WIDENED", message }));
  }

  /** Brings a commit's own files to the types of the stored ones. */
  async conform(content: CommitContent): Promise<void> {
    const { state } = this.session.writer;
    renumber(content, state);
    const adding = content.changes.filter(addsFiles);
    if (adding.length === 0) return;
    const target = this.target!;
    let restaged = 0;
    const onBytes = (bytes: number): void => {
      restaged += bytes;
      if (restaged > RESTAGED_AFTER_CANCEL) this.session.signal.throwIfAborted();
    };
    for (const change of adding) await this.restage(change, target, onBytes);

    const schema = (content.facts?.schema ?? state.facts.schema)?.schema ?? {};
    const isAhead = this.targetOf(schema).digest !== target.digest;
    const parquet: ParquetFact = { types: target.digest, ...(isAhead && { ahead: target.schema }) };
    if (!this.isSettled(target) || isAhead || state.facts.parquet?.ahead) content.facts = { ...content.facts, parquet };
  }

  private get storedSchema(): RecordSchema {
    const { parquet, schema } = this.session.writer.state.facts;
    // A declared schema is from before the output was Parquet, and tells no digits. The next commit replaces it.
    return widenAll([parquet?.ahead, schema?.schema.declared ? undefined : schema?.schema]);
  }

  private targetFor(contents: CommitContent[]): Target {
    const added = contents.flatMap(({ changes }) => changes.filter(addsFiles).map(({ schema }) => schema));
    return this.targetOf(widenAll([this.replacesAll(contents[0]!) ? {} : this.storedSchema, ...added]));
  }

  private targetOf(schema: RecordSchema): Target {
    const chosen = folderTypesOf(schema, this.config);
    return { ...chosen, schema, digest: digestOfTypes(chosen.types) };
  }

  private isSettled({ digest }: Target): boolean {
    const fact = this.session.writer.state.facts.parquet;
    return fact?.types === digest && !fact.unfinished;
  }

  /** The types may then become narrower. Files with no records keep those that there are. */
  private replacesAll({ changes }: CommitContent): boolean {
    const { state } = this.session.writer;
    if (!changes.some((change) => addsFiles(change) && change.counts.written > 0)) return false;
    const replaced = changes
      .flatMap(({ replaces }) => replaces)
      .filter((key) => key.startsWith(keys.harvest(this.config.id)));
    return replaced.length > 0 && replaced.length >= totalsOf(state).files;
  }

  private async rewrite(target: Target, leaving: Set<string>, noticeOf: (files: number) => Notice): Promise<void> {
    const { session } = this;
    const stored = await parquetFilesOf(session.writer.log);
    const files = stored.filter(({ file }) => file.types !== target.digest && !leaving.has(file.key));
    if (files.length === 0) return;
    // The files that leave have other types until they do.
    const isPartial = stored.some(({ file }) => file.types !== target.digest && leaving.has(file.key));
    const stage = observed(session.stage, () => session.signal.throwIfAborted());
    await rewriteStored(files, session, {
      fact: { types: target.digest, ahead: target.schema, ...(isPartial && { unfinished: true }) },
      stage: (file) => retype(stage, checkedBytes(session.store, file), target.types),
      notices: [noticeOf(files.length)],
    });
  }

  private async restage(change: Change, { types, digest }: Target, onBytes: (bytes: number) => void): Promise<void> {
    const { store, stage } = this.session;
    const restaged = new Map<string, StagedFile>();
    for (const file of change.files.filter((one) => one.types !== digest)) {
      const part = await retype(observed(stage, onBytes), stagedBytes(store, file), types);
      restaged.set(file.key, { ...file, ...part });
    }
    change.files = change.files.map((file) => restaged.get(file.key) ?? file);
    change.source.files = change.source.files.map((file) => {
      const anew = restaged.get(file.key);
      return anew ? { ...file, ...plainFile(anew), types: anew.types, unwidened_sha256: file.sha256 } : file;
    });
  }

  /**
   * Gives new keys to files that would overwrite some of other types. Old keys are removed before new ones are
   * published, whereas overwriting goes file by file, and would mix the two sets of types.
   */
  private avoidOverwriting({ changes }: CommitContent, target: Target): void {
    const { writer, store } = this.session;
    if (totalsOf(writer.state).files === 1 && changes.flatMap(({ files }) => files).length === 1) return;
    const keyAllocator = new KeyAllocator(writer.state, store.s3?.prefix);
    for (const change of changes.filter(({ feed }) => !feed)) {
      const earlier = writer.state.sources.get(change.source.name)?.files ?? [];
      const taken = new Set(earlier.filter(({ types }) => types !== target.digest).map(({ key }) => key));
      for (const file of change.files.filter(({ key }) => taken.has(key))) {
        const stem = file.key.slice(0, -EXTENSION.length).replace(/\.g\d+$/, "");
        const key = keyAllocator.chooseUnused(change.source.name, stem, EXTENSION);
        change.source.files.find((stored) => stored.key === file.key)!.key = key;
        file.key = key;
      }
    }
  }
}

function addsFiles({ files, originals }: Change): boolean {
  return files.length > 0 && !originals;
}

/** The stored files that are gone before any of this commit's files is in place, or as its only one is. */
function leavingWith({ changes }: CommitContent): Set<string> {
  const hasOneFile = changes.flatMap(({ files }) => files).length === 1;
  return new Set(changes.flatMap((change) => (hasOneFile ? change.replaces : removedKeysOf(change))));
}

/** A stager that tells of each chunk, and stops if `onBytes` throws. */
function observed(stage: Stager, onBytes: (bytes: number) => void): Stager {
  async function* passed(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    for await (const chunk of chunks) {
      onBytes(chunk.length);
      yield chunk;
    }
  }
  return (chunks) => stage(passed(chunks));
}
