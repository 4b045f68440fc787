import { UsageError } from "../../lib/problem.js";
import { plural, quote } from "../../lib/words.js";

/** What users have given to a source file: its tags, and fields of their own. */
export interface Labels {
  tags?: string[];
  user_fields?: Record<string, string>;
}

/** An edit of a file's labels. Removals come before additions, so that repeating an edit changes nothing. */
export interface LabelChange {
  /** Removes all tags and fields. */
  clear?: boolean;
  remove_tags?: string[];
  remove_fields?: string[];
  tags?: string[];
  fields?: Record<string, string>;
}

export const LABEL_LIMITS = { tags: 50, tagLength: 100, fields: 30, nameLength: 64, valueLength: 400 };

const FIELD_NAME = /^\p{L}[\p{L}\p{N}_-]*$/u;
const UNPRINTABLE = /[\p{Cc}\p{Cs}]/u;

/** Reads tags, and fields that are written `NAME=VALUE`. Undefined if there are none. */
export function labelChangeOf(tags: string[] = [], pairs: string[] = []): LabelChange | undefined {
  if (tags.length + pairs.length === 0) return undefined;
  const fields = new Map<string, string>();
  for (const pair of pairs) {
    const at = pair.indexOf("=");
    if (at < 0) throw invalid(`The field ${quote(pair)} has no value`, "Write it as NAME=VALUE.");
    const name = pair.slice(0, at);
    if (fields.has(name)) throw invalid(`The field ${quote(name)} is given twice`, "A field has one value.");
    fields.set(name, pair.slice(at + 1));
  }
  return checkedChange({ tags, fields: Object.fromEntries(fields) });
}

/** Throws unless the change does something, and adds only valid labels. */
export function checkedChange(change: LabelChange): LabelChange {
  const { clear, tags = [], fields = {}, remove_tags = [], remove_fields = [] } = change;
  const { tagLength, nameLength, valueLength } = LABEL_LIMITS;
  if (!clear && [...tags, ...Object.keys(fields), ...remove_tags, ...remove_fields].length === 0)
    throw invalid("No change is given", "Name a tag or a field to add or to remove.");
  for (const tag of tags) checkText(`The tag ${quote(tag)}`, tag, tagLength);
  for (const [name, value] of Object.entries(fields)) {
    if (!FIELD_NAME.test(name) || name.length > nameLength) {
      const hint = `Use up to ${nameLength} letters, digits, - and _, and start with a letter.`;
      throw invalid(`${quote(name)} is not a field's name`, hint);
    }
    checkText(`The value of ${name}`, value, valueLength);
  }
  changedLabels({}, change);
  return change;
}

/** What a change asks for, in counts, so that the audit holds none of its text. */
export function describeChange({
  clear,
  tags = [],
  fields = {},
  remove_tags = [],
  remove_fields = [],
}: LabelChange): string {
  const counted = (verb: string, { length }: unknown[], noun: string): string | false =>
    length > 0 && `${verb} ${plural(length, noun)}`;
  const steps = [
    clear && "clear",
    counted("remove", remove_tags, "tag"),
    counted("remove", remove_fields, "field"),
    counted("add", tags, "tag"),
    counted("set", Object.keys(fields), "field"),
  ];
  return steps.filter(Boolean).join(", ");
}

/** Throws if the result has too many tags or fields. */
export function changedLabels(labels: Labels, change: LabelChange): Labels {
  const kept = change.clear ? {} : labels;
  const tags = new Set(kept.tags);
  const fields = new Map(Object.entries(kept.user_fields ?? {}));
  for (const tag of change.remove_tags ?? []) tags.delete(tag);
  for (const name of change.remove_fields ?? []) fields.delete(name);
  for (const tag of change.tags ?? []) tags.add(tag);
  for (const [name, value] of Object.entries(change.fields ?? {})) fields.set(name, value);
  if (tags.size > LABEL_LIMITS.tags || fields.size > LABEL_LIMITS.fields) {
    const message = `A document has at most ${LABEL_LIMITS.tags} tags and ${LABEL_LIMITS.fields} fields`;
    throw invalid(message, "Give fewer, or remove some first.");
  }
  return labelsFrom(tags, fields);
}

/** The one form in which labels are kept: tags are sorted and distinct, and what is empty is left out. */
export function labelsFrom(tags: Iterable<string>, fields: Iterable<readonly [string, string]>): Labels {
  const distinct = [...new Set(tags)].sort();
  const pairs = [...fields];
  return {
    tags: distinct.length > 0 ? distinct : undefined,
    user_fields: pairs.length > 0 ? Object.fromEntries(pairs) : undefined,
  };
}

function checkText(what: string, text: string, maxLength: number): void {
  if (text !== "" && text === text.trim() && text.length <= maxLength && !UNPRINTABLE.test(text)) return;
  const hint = `Use 1 to ${maxLength} characters, with no control character, and no space at either end.`;
  throw invalid(`${what} cannot be used`, hint);
}

function invalid(message: string, hint: string): UsageError {
  return new UsageError("LABEL_INVALID", message, hint);
}
