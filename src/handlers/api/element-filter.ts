import { isDeepStrictEqual } from "node:util";
import { splitLines } from "../../formats/ascii.js";
import { parseAroundLongLists } from "../../formats/json/long-lists.js";
import { valueIn } from "../../formats/json/lookup.js";
import type { JsonTree } from "../../formats/json/tree.js";
import { type Block, BlockBuilder, type Notify } from "../../formats/read-context.js";
import { treeOf } from "../../clients/replies/page.js";
import { pathKeys } from "../../lib/path.js";
import { leadsInto, namesElements } from "../../schema/config/element-key.js";
import type { Origin } from "../../schema/stored/reject.js";
import type { DedupeIndex } from "../dedupe-index.js";
import { Deduplicator, type Meeting, type ScopedIdentity, type Tally } from "./deduplicator.js";
import { ParentSplitter } from "./parent-splitter.js";

export interface ElementTotals extends Tally {
  skipped: number;
  /** How many more elements than parents have been passed on or skipped. */
  added?: number;
}

/** What the incremental filter knows about cursors. */
export interface ElementJudge {
  meetingOf(parent: JsonTree): Meeting;
  /** False for an element outside the range that is wanted. For any other, `isNew` decides. */
  admits(element: JsonTree, isNew: (meeting: Meeting) => boolean): boolean;
}

interface ElementRules {
  /** The current identity, which has `explode`, and then earlier ones. */
  identities: ScopedIdentity[];
  dedupeIndex: DedupeIndex;
  countsKeys: boolean;
  isWindowOpen: boolean;
  notify: Notify;
}

/**
 * Under `explode`, drops the elements that are stored already. Each new one goes on in a copy of its parent that has no
 * other, so that `source.columns`, `explode` and a retry apply to it as to any parent.
 */
export class ElementFilter {
  /** Whether a parent has had an element. Until then, a path into the elements cannot be found. */
  hasSeenElement = false;
  private readonly splitter: ParentSplitter;
  private readonly listKeys: string[][];
  private readonly isKeyed: boolean;
  /** Counts the parents for the API's total, and finds those that a later page repeats. */
  private readonly parents: Deduplicator;
  /** Earlier identities with other paths of `explode`, or with none. They know only whole parents. */
  private readonly earlierParents: Deduplicator[];
  private readonly elements: Deduplicator[];

  constructor(
    private readonly rules: ElementRules,
    private readonly totals: ElementTotals,
  ) {
    const { identities, dedupeIndex } = rules;
    const current = identities[0]!;
    const explode = current.explode!;
    const isAlike = (identity: ScopedIdentity): boolean => isDeepStrictEqual(identity.explode, explode);
    this.splitter = new ParentSplitter(explode, rules.notify);
    this.listKeys = explode.map((path) => pathKeys(path));
    this.isKeyed = namesElements(current.key, explode);
    this.parents = new Deduplicator(current, dedupeIndex, totals, rules.countsKeys);
    this.earlierParents = identities.filter((one) => !isAlike(one)).map((one) => new Deduplicator(one, dedupeIndex));
    this.elements = identities.filter(isAlike).map((one) => new Deduplicator(elementIdentityOf(one), dedupeIndex));
  }

  /** The last block is returned, and may be empty. */
  *filter(block: Block, judge: ElementJudge): Generator<Block, Block> {
    const builder = new BlockBuilder();
    for (const [index, line] of splitLines(block.lines).entries()) {
      let parentOrigin: Origin | undefined;
      for (const { json, number } of this.newElementsOf(line, judge)) {
        builder.add(json, () => ({ ...(parentOrigin ??= block.origin(index)), raw: json, firstElement: number }));
        if (builder.isFull) yield builder.take();
      }
    }
    this.splitter.report();
    return builder.take();
  }

  /** A parent with no new element counts as one skipped record. */
  private *newElementsOf(parent: Buffer, judge: ElementJudge): Generator<{ json: string; number: number }> {
    const { totals } = this;
    const meeting = judge.meetingOf(recordOf(parent));
    // With no key of its own, a parent is a repeat if an equal one has come, as at a page's token.
    if (this.parents.meet({ ...meeting, isAtToken: meeting.isAtToken || this.isKeyed }) === "repeat") {
      totals.skipped++;
      return;
    }
    const wasStored = this.earlierParents.map((one) => one.meet(meeting)).includes("stored");
    let number = 0;
    let kept = 0;
    for (const element of this.splitter.split(parent)) {
      const record = recordOf(element.record);
      const isFirst = ++number === 1;
      this.hasSeenElement ||= this.listKeys.every((keys) => (valueIn(record, keys) ?? "null") !== "null");
      if (!judge.admits(record, (met) => this.isNew(met, isFirst) && !wasStored)) continue;
      kept++;
      yield { json: element.asParent().toString(), number };
    }
    totals.skipped += kept === 0 ? 1 : number - kept;
    if (kept > 0) totals.added = (totals.added ?? 0) + number - 1;
  }

  private isNew(meeting: Meeting, isFirst: boolean): boolean {
    const verdicts = this.elements.map((one) => one.meetElement(meeting));
    const isNew = verdicts[0] === "new" && !verdicts.includes("stored");
    if (verdicts[0] === "repeat") {
      const message = "Equal elements with one key came twice, and are stored once.";
      this.rules.notify("KEY_REPEATED", `${message} If their parents tell them apart, add that field to key.`);
    }
    if (isFirst && this.rules.isWindowOpen && !this.isKeyed) this.watchForStamps(meeting, isNew);
    return isNew;
  }

  /** Tells of a first element that an earlier poll has stored under a parent with other values. */
  private watchForStamps({ record, mark }: Meeting, isNew: boolean): void {
    const values = this.listKeys.map((keys) => valueIn(record, keys) ?? "null");
    if (values.includes("null") || !this.elements[0]!.wasMetEarlier(values, mark) || !isNew) return;
    const message = "Elements like those of an earlier poll are stored again, since their parent differs.";
    const advice = "If only its id or time stamp has changed, have key name the element.";
    this.rules.notify("ELEMENTS_STORED_AGAIN", `${message} ${advice}`);
  }
}

function recordOf(json: Buffer): JsonTree {
  return treeOf(json.toString(), parseAroundLongLists);
}

/** Where `key` names the elements, only what is kept of an element itself is compared. */
function elementIdentityOf({ explode, ...identity }: ScopedIdentity): ScopedIdentity {
  const { key, fields, scope = "" } = identity;
  const ofElements = { ...identity, scope: `${scope} element` };
  if (!namesElements(key, explode!)) return { ...ofElements, isKeyShared: true };
  const comparedIn = (list: string): string[] => {
    const inside = fields.filter((path) => leadsInto(path, list));
    return inside.length === 0 || fields.some((path) => leadsInto(list, path)) ? [list] : inside;
  };
  return { ...ofElements, fields: explode!.flatMap(comparedIn) };
}
