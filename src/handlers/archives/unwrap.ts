import { Dataset } from "../../formats/partitions.js";
import { isZip } from "../../formats/zip/signature.js";
import { readOptionsOf } from "../../schema/config/config.js";
import { specOf } from "../../schema/sources/registry.js";
import { PUSH } from "../../storage/keys.js";
import { type Handler, type HandlerContext, type HandlerItem, isSourceFile, type SourceFile } from "../handler.js";
import { Selection } from "../selection.js";
import { failureOf, nameClash } from "./failures.js";
import type { UnwrapContext } from "./members.js";

/**
 * Gives a handler of files what every source of files has: `pattern` and `exclude`, and a ZIP's members in its place.
 * A handler that `selectsItself` asks `context.isSelected` about each file. Any other is told that a file which is
 * left out is harvested already, and so does not fetch it.
 */
export function unwrapping(handler: Handler, { selectsItself = false } = {}): Handler {
  return async function* (context) {
    const poll = new Poll(context);
    const items = handler({
      ...context,
      pending: context.pending && withArchives(context.pending),
      isSelected: (name, mayOpenAnyArchive) => poll.isSelected(name, mayOpenAnyArchive),
      isHarvested: (name, version) => (!selectsItself && !poll.isSelected(name)) || context.isHarvested(name, version),
    });
    for await (const item of items) {
      if ("isPollEnd" in item) poll.end();
      if (!isSourceFile(item)) yield item;
      else if (selectsItself || poll.isSelected(item.name)) yield* poll.unwrap(item);
    }
    poll.end();
  };
}

/** The names, and those of the archives that they may lie in. */
export function withArchives(names: Iterable<string>): Set<string> {
  const all = new Set(names);
  for (const name of all) if (name.includes("/")) all.add(name.slice(0, name.lastIndexOf("/")));
  return all;
}

/** What one look at the source has found. */
class Poll {
  private readonly selection: Selection;
  private readonly listed = new Set<string>();
  private readonly leftOut = new Set<string>();
  private dataset?: Dataset;
  private lastNotice?: string;

  constructor(private readonly context: HandlerContext) {
    this.selection = new Selection(context.config);
  }

  isSelected(name: string, mayOpenAnyArchive = true): boolean {
    const { selection, listed, leftOut } = this;
    if (listed.has(name)) return true;
    if (leftOut.has(name)) return false;
    const isSelected =
      this.isPush(name) ||
      selection.takes(name) ||
      (mayOpenAnyArchive ? selection.mayTakeFrom(name) : selection.leadsInto(name));
    (isSelected ? listed : leftOut).add(name);
    return isSelected;
  }

  async *unwrap(file: SourceFile): AsyncGenerator<HandlerItem, void, void> {
    const { context, selection, listed } = this;
    const path = file.nameAtSource ?? file.name;
    const holder = context.stored.get(file.name)?.archive;
    if (holder !== undefined && listed.has(holder)) return yield failureOf(nameClash(), file.name, context);
    let isArchive: boolean;
    try {
      const mayOpen = readOptionsOf(context.config).format !== "other" && !selection.isExcluded(path);
      isArchive = mayOpen && (await isZip(file.input));
    } catch (error) {
      return yield failureOf(error, file.name, context);
    }
    if (isArchive) {
      this.dataset ??= new Dataset([...listed]);
      const unwrapContext: UnwrapContext = { context, selection, listed, dataset: this.dataset };
      const { unwrapArchive } = await import("./members.js");
      if (yield* unwrapArchive(file, unwrapContext)) return;
    }
    if (this.isPush(path) || selection.takes(path)) yield file;
    else this.leftOut.add(path);
  }

  /** Polls that leave the same files out give one notice. */
  end(): void {
    const leftOut = [...this.leftOut];
    const notice = leftOut.length > 0 ? this.selection.noticeOf(leftOut) : undefined;
    // Only a source that opens no archive unasked leaves out one that a pattern may take from.
    if (notice && leftOut.some((name) => this.selection.mayTakeFrom(name) && !this.listed.has(name)))
      notice.message += ' To read the files in a ZIP too, add a pattern such as "*.zip/*.csv".';
    if (notice && notice.message !== this.lastNotice) this.context.notify(notice);
    this.lastNotice = notice?.message ?? this.lastNotice;
    this.listed.clear();
    this.leftOut.clear();
    this.dataset = undefined;
  }

  /** Pushed records were accepted, and have no name of their sender's. */
  private isPush(name: string): boolean {
    return specOf(this.context.config.source).takesUploads && PUSH.test(name);
  }
}
