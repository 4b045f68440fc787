import { sha256Of } from "../../formats/content.js";
import { Dataset } from "../../formats/partitions.js";
import { readRecords } from "../../formats/read.js";
import type { Block, Input, ReadContext } from "../../formats/read-context.js";
import { FORMATS } from "../../formats/registry.js";
import { type ArchiveEntry, openArchive, tooManyMembers } from "../../formats/zip/archive.js";
import { entryInput, withRandomAccess } from "../../formats/zip/entry-input.js";
import { withInnerEntries } from "../../formats/zip/nested.js";
import { isZip } from "../../formats/zip/signature.js";
import { LIMITS, MIB } from "../../lib/limits.js";
import { HarvesterError } from "../../lib/problem.js";
import { plural } from "../../lib/words.js";
import type { Config } from "../../schema/config/config.js";
import type { RecordFormat } from "../../schema/sources/read-options.js";
import { checkKey } from "../../storage/log/key-allocator.js";
import { HASHED_BYTES, type HandlerContext, type HandlerItem, type Member, type SourceFile } from "../handler.js";
import { namesInNotice } from "../names-in-notice.js";
import type { Selection } from "../selection.js";
import { isWriterMarker } from "../writer-markers.js";
import { failureOf, hintingAtExclude, nameClash } from "./failures.js";
import { memberNames } from "./names.js";
import { memberVersion } from "./versions.js";

export interface UnwrapContext {
  context: HandlerContext;
  selection: Selection;
  /** The names of the source's own files, and their partitions. */
  listed: ReadonlySet<string>;
  dataset: Dataset;
}

/** An archive or a member. */
interface Named {
  /** What it is stored under. */
  name: string;
  /** Its path at the source, which `pattern` and `exclude` are tested on. */
  path: string;
  /** The paths of the archives around it. */
  archives: string[];
  /** See `Locator.entries`. */
  indexes: number[];
}

/** Office's and OpenDocument's files are ZIPs too, and have one of these at their root. */
const DOCUMENT_MANIFESTS = ["[Content_Types].xml", "mimetype"];
const DOCUMENT_NAME = /\.(xls[xmb]|docx|pptx|od[stp])$/i;
/** What Office and LibreOffice leave beside a file that is open. */
const LOCK_FILE = /(^|\/)(~\$[^/]*|\.~lock\.[^/]*#)$/;
/** An archive up to this size is cheap to read twice, so its inner members are counted before any is converted. */
const PRECOUNTED_BYTES = 16 * MIB;

/** Yields a ZIP's members. Returns false, with nothing yielded, for a document such as a workbook. */
export async function* unwrapArchive(
  file: SourceFile,
  unwrapContext: UnwrapContext,
): AsyncGenerator<HandlerItem, boolean> {
  const { name, version, modifiedAt, whereabouts } = file;
  const { context } = unwrapContext;
  let entries: ArchiveEntry[] | undefined;
  let content: string | undefined;
  try {
    entries = await entriesOf(file.input, context.config);
    if (!entries) return false;
    if (file.input.size <= PRECOUNTED_BYTES) await checkMemberCount(entries, context.signal);
    checkKey(name);
    content = await file.sha256();
  } catch (error) {
    yield failureOf(error, name, context);
    return true;
  }
  const walk = new ArchiveWalk(file, content ?? version, unwrapContext);
  yield { archiveStart: { name, version, content, modified_at: modifiedAt, ...whereabouts } };
  yield* walk.through({ name, path: file.nameAtSource ?? name, archives: [], indexes: [] }, entries);
  const readError = file.readError?.();
  if (readError) yield failureOf(readError, name, unwrapContext.context);
  else yield { archiveEnd: { name, members: walk.members } };
  return true;
}

/** An archive's entries without its clutter. Undefined for a document. */
export async function entriesOf(input: Input, config: Config): Promise<ArchiveEntry[] | undefined> {
  if (DOCUMENT_NAME.test(input.name)) return undefined;
  const entries = await openArchive(input);
  if (entries.some(({ path }) => DOCUMENT_MANIFESTS.includes(path))) return undefined;
  const files = entries.filter(({ path }) => !isWriterMarker(path, config) && !LOCK_FILE.test(path));
  if (files.some(({ isLink }) => !isLink)) return files;
  const message = entries.length === 0 ? "the archive is empty" : "the archive has only marker files or links";
  throw new HarvesterError("FILE_EMPTY", message, "Deliver it again, or remove it.");
}

async function checkMemberCount(entries: ArchiveEntry[], signal: AbortSignal): Promise<void> {
  let count = 0;
  for await (const _entry of withInnerEntries(entries, signal)) {
    count++;
    if (count > LIMITS.zipMembers) throw tooManyMembers();
  }
}

/** One pass through an archive, and through the archives in it. */
class ArchiveWalk {
  /** All that must be committed before the archive counts as harvested. */
  readonly members: Member[] = [];
  private entriesSeen = 0;

  constructor(
    private readonly archive: SourceFile,
    private readonly archiveVersion: string,
    private readonly unwrapContext: UnwrapContext,
  ) {}

  async *through(parent: Named, allEntries: ArchiveEntry[]): AsyncGenerator<HandlerItem> {
    const { context, selection } = this.unwrapContext;
    this.entriesSeen += allEntries.length;
    const entries = this.withoutLinks(parent.name, allEntries);
    const archives = [...parent.archives, parent.path];
    const indexOf = new Map(allEntries.map((entry, index) => [entry, index]));
    const found = memberNames(entries.map(({ path }) => path)).map((name, index) => ({
      name: `${parent.name}/${name}`,
      path: `${parent.path}/${name}`,
      archives,
      indexes: [...parent.indexes, indexOf.get(entries[index]!)!],
      entry: entries[index]!,
    }));
    const names = found.map(({ name }) => name);
    yield { archiveListing: { name: parent.name, names } };

    const isPending = ({ name }: Named): number => Number(context.pending?.has(name) ?? false);
    found.sort((a, b) => isPending(b) - isPending(a) || (a.name < b.name ? -1 : 1));
    const selected = found.filter(({ path }) => selection.takes(path, archives) || selection.mayTakeFrom(path));
    const dataset = new Dataset(
      selected.map(({ name }) => name),
      this.unwrapContext.dataset,
    );
    const leftOut = new Set(names);
    for (const member of selected) {
      if (yield* this.take(member, member.entry, dataset)) leftOut.delete(member.name);
      if (this.archive.readError?.()) return;
    }
    const shortNames = [...leftOut].map((name) => name.slice(parent.name.length + 1));
    if (leftOut.size > 0) context.notify(selection.noticeOf(shortNames, parent.name));
  }

  /** Returns false if it is left out after all. */
  private async *take(member: Named, entry: ArchiveEntry, dataset: Dataset): AsyncGenerator<HandlerItem, boolean> {
    const { context, selection, listed } = this.unwrapContext;
    const { name, path, archives } = member;
    const version = memberVersion(entry, this.archiveVersion, context.stored.get(name));
    if (!context.isHarvested(name, version)) {
      const input = entryInput(name, entry, context.signal);
      let item: HandlerItem;
      try {
        if (listed.has(name)) throw nameClash();
        if ((await isZip(input)) && (yield* this.throughInner(member, input))) return true;
        if (!selection.takes(path, archives)) return false;
        item = this.sourceFileOf(member, version, input, dataset);
      } catch (error) {
        item = failureOf(error, name, context, this.archive.name);
      }
      yield item;
    }
    this.members.push({ name, version });
    return true;
  }

  /** Returns false for a document. */
  private async *throughInner(member: Named, input: Input): AsyncGenerator<HandlerItem, boolean> {
    if (DOCUMENT_NAME.test(member.name)) return false;
    let isArchive = false;
    const walkCopy = async function* (this: ArchiveWalk, copy: Input): AsyncGenerator<HandlerItem> {
      const entries = await entriesOf(copy, this.unwrapContext.context.config);
      if (!entries) return;
      if (member.archives.length >= LIMITS.zipDepth) throw nestedTooDeep();
      if (this.entriesSeen + entries.length > LIMITS.zipMembers) throw tooManyMembers();
      isArchive = true;
      yield* this.through(member, entries);
    };
    yield* withRandomAccess(input, walkCopy.bind(this));
    return isArchive;
  }

  private sourceFileOf(
    { name, archives, indexes }: Named,
    version: string,
    input: Input,
    dataset: Dataset,
  ): SourceFile {
    const { archive } = this;
    const forReader = { ...input, name: withoutFalsePartitions(name, archives) };
    return {
      name,
      version,
      archive: archive.name,
      modifiedAt: archive.modifiedAt,
      whereabouts: { kept_at: archive.whereabouts?.kept_at },
      input,
      sha256: async () => (input.size <= HASHED_BYTES ? sha256Of(input.bytes()) : undefined),
      records: (readContext) => memberRecords(forReader, readContext, dataset),
      locator: archive.locator && { ...archive.locator, entries: indexes, readAs: forReader.name, dataset },
      progress: progressOf(archive),
    };
  }

  private withoutLinks(archive: string, files: ArchiveEntry[]): ArchiveEntry[] {
    const { config, notify } = this.unwrapContext.context;
    const links = files.filter(({ isLink }) => isLink).map(({ path }) => path);
    if (links.length > 0) {
      const message = `${archive}: Passed over ${plural(links.length, "symbolic link")}${namesInNotice(links, config)}.`;
      notify({ code: "LINKS_NOT_FOLLOWED", message, source: archive });
    }
    return files.filter(({ isLink }) => !isLink);
  }
}

/** A closure beside the member's input would keep its bytes in memory while it waits for its turn on Spark. */
function progressOf(archive: SourceFile): SourceFile["progress"] {
  return () => archive.progress();
}

export function memberRecords(input: Input, readContext: ReadContext, dataset: Dataset): AsyncIterable<Block> {
  const { isText } = FORMATS[readContext.options.format as RecordFormat];
  const read = (from: Input): AsyncIterable<Block> => readRecords(from, readContext, dataset);
  return hintingAtExclude(isText ? read(input) : withRandomAccess(input, read));
}

/** An archive such as `day=15.zip` is a file, and no `key=value` folder. */
function withoutFalsePartitions(name: string, archives: string[]): string {
  const depths = new Set(archives.map((path) => path.split("/").length - 1));
  return name
    .split("/")
    .map((part, depth) => (depths.has(depth) ? part.replaceAll("=", "_") : part))
    .join("/");
}

export function nestedTooDeep(): HarvesterError {
  const message = `archives are nested deeper than the limit of ${LIMITS.zipDepth}`;
  return new HarvesterError("ZIP_TOO_DEEP", message, "Put its files into the outer archive.");
}
