import { extensionOf, formOf, harvestedFile } from "../outputs/output.js";
import { partitionOf, stemInPartition, unhidden } from "../outputs/partitions/folders.js";
import { outputOf, readOptionsOf } from "../schema/config/config.js";
import type { CsvTable } from "../schema/stored/inferred-schema.js";
import {
  type Change,
  type HarvestedFile,
  plainFile,
  repeatDigestOf,
  type SourceRecord,
  type StagedFile,
  type StagedPart,
  storedFilesOf,
} from "../schema/stored/log.js";
import { noCounts } from "../schema/stored/receipt.js";
import { keys } from "../storage/keys.js";
import { KeyAllocator } from "../storage/log/key-allocator.js";
import { outputFingerprint } from "./fingerprint.js";
import type { StagedOutput } from "./part-writer.js";
import { placedAtCommit } from "./partitioning.js";
import type { Engine } from "./stage-source.js";

/** What the log says of a source file, less its output. */
export type FileIdentity = Omit<SourceRecord, "files" | "rejects" | "table" | "deleted">;

/**
 * The commit policy for source files: a file's output replaces the output of the earlier file with the same name. A
 * change embeds the next commit's number, so the change must go into that commit.
 */
export class ReplacePolicy {
  private readonly keyAllocator: KeyAllocator;

  constructor(private readonly engine: Engine) {
    const { writer, store } = engine.session;
    this.keyAllocator = new KeyAllocator(writer.state, store.s3?.prefix);
  }

  /** Whether the staged output is byte-identical to the stored output, but for its lineage. If so, it is not announced or counted as new. */
  isRepeat(earlier: SourceRecord, { parts, rejects }: StagedOutput): boolean {
    const hashes = (files: { sha256: string }[]): string => files.map(repeatDigestOf).join();
    if (earlier.files[0]?.content !== this.content || !this.staysInPlace(earlier, parts)) return false;
    const { gzip, codec } = formOf(outputOf(this.engine.config));
    if (earlier.files[0].gzip !== gzip || earlier.files[0].codec !== codec) return false;
    return hashes(storedFilesOf(earlier)) === hashes([...parts, ...rejects]);
  }

  /** Records a new version of a source file, and keeps its existing output. */
  keep(earlier: SourceRecord, identity: FileIdentity): Change {
    return { source: { ...earlier, ...identity }, files: [], rejects: [], replaces: [], counts: noCounts() };
  }

  replace(identity: FileIdentity, staged: StagedOutput, table?: CsvTable): Change {
    const { config, session } = this.engine;
    const { name } = identity;
    const isOnHdfs = config.documents && session.settings.store.originals;
    const prefix = isOnHdfs ? keys.originals(config.id) : keys.harvest(config.id);
    const { stem, extension } = this.content === "bytes" ? splitName(name) : this.outputName(name);
    const isInParts = outputOf(config).partBytes !== undefined;
    const files =
      this.inPartitions(staged.parts, name, stem) ??
      this.named(staged.parts, name, prefix + stem, extension, isInParts);
    const rejects = this.named(staged.rejects, name, keys.rejected(config.id) + name, ".jsonl", isInParts);
    const earlier = session.writer.state.sources.get(name);
    const replaces = earlier ? storedFilesOf(earlier).map(({ key }) => key) : [];
    return this.changeOf({ ...identity, files: [], rejects: [], table }, { ...staged, files, rejects, replaces });
  }

  /** Adds the records that passed a retry to a source file's output, along with the rejects that remain. */
  addRetried(source: SourceRecord, staged: StagedOutput): Change {
    const { config, session } = this.engine;
    const { name } = source;
    const { stem, extension } = this.outputName(`${name}.retry-${session.batch.number}`);
    const rejects = this.named(staged.rejects, name, keys.rejected(config.id) + name, ".jsonl", false);
    const files =
      this.inPartitions(staged.parts, name, stem) ??
      this.named(staged.parts, name, keys.harvest(config.id) + stem, extension, false);
    return this.changeOf(source, { ...staged, files, rejects, replaces: [] }, "retry");
  }

  private changeOf(
    source: SourceRecord,
    { files, rejects, replaces, counts, schema }: Pick<Change, "files" | "rejects" | "replaces" | "counts" | "schema">,
    addedBy?: HarvestedFile["added_by"],
  ): Change {
    const { config, session } = this.engine;
    const added = files.map((file) => ({
      ...harvestedFile(file, session.batch.number, outputOf(config)),
      content: this.content,
      ...(addedBy && { added_by: addedBy }),
    }));
    // The table is kept only to read the rejects again.
    const table = rejects.length > 0 ? source.table : undefined;
    const record = { ...source, files: [...source.files, ...added], rejects: rejects.map(plainFile), table };
    return { source: record, files, rejects, replaces, counts, schema };
  }

  private get content(): HarvestedFile["content"] {
    const { config } = this.engine;
    return readOptionsOf(config).format === "other" ? "bytes" : outputOf(config).format;
  }

  private outputName(stem: string): { stem: string; extension: string } {
    const output = outputOf(this.engine.config);
    return { stem: output.format === "parquet" ? unhidden(stem) : stem, extension: extensionOf(output) };
  }

  /** Whether an edit of `partition_by` leaves the files in their folders. A later time of harvest alone moves none. */
  private staysInPlace(earlier: SourceRecord, parts: StagedPart[]): boolean {
    const { config, session } = this.engine;
    if (earlier.config === outputFingerprint(config)) return true;
    const placed = placedAtCommit(parts, outputOf(config).partitionBy, session.clock.now());
    return earlier.files.every((file, i) => (partitionOf(file) ?? "") === placed[i]?.folders.slice(0, -1));
  }

  /** Undefined without `partition_by`. The files are numbered across all partitions. */
  private inPartitions(parts: StagedPart[], source: string, stem: string): StagedFile[] | undefined {
    const { config, session } = this.engine;
    const output = outputOf(config);
    if (!output.partitionBy) return undefined;
    const placed = placedAtCommit(parts, output.partitionBy, session.clock.now());
    const stems = placed.map(({ folders }) => keys.harvest(config.id) + folders + stemInPartition(stem));
    const chosen = this.keyAllocator.chooseParts(source, stems, extensionOf(output));
    return placed.map(({ part }, i) => ({ key: chosen[i]!, ...part }));
  }

  private named(
    parts: StagedPart[],
    source: string,
    stem: string,
    extension: string,
    isInParts: boolean,
  ): StagedFile[] {
    const { keyAllocator } = this;
    const chosen = isInParts
      ? keyAllocator.chooseParts(
          source,
          parts.map(() => stem),
          extension,
        )
      : parts.map(() => keyAllocator.choose(source, stem, extension));
    return parts.map((part, i) => ({ key: chosen[i]!, ...part }));
  }
}

/** Splits off the extension, which a copied file keeps. A hidden file's leading dot does not start an extension. */
function splitName(name: string): { stem: string; extension: string } {
  const extension = /(?<=[^/])\.[^./]*$/.exec(name)?.[0] ?? "";
  return { stem: name.slice(0, name.length - extension.length), extension };
}
