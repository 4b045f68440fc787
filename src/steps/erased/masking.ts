import type { Notice } from "../../schema/stored/receipt.js";
import { isWholeToken } from "./tokens.js";
import { LONG_VALUE, type ValueSet } from "./value-set.js";

export const MASK = "[erased]";

const QUOTED = /"(?:[^"\\]|\\.)*"/g;
const URL_IN_TEXT = /\bhttps?:\/\/\S*[^\s.,:]/g;
/** Outside quotes and URLs, such a number is a count or a line's number. */
const SMALL_NUMBER = /^\d{1,5}$/;

/** A message without the values. A quotation that holds one goes whole, since it may be the rest of the record. */
export function maskMessage(message: string, values: ValueSet): string {
  const masked = maskSpans(
    message
      .replace(QUOTED, (quoted) => (holds(quoted.slice(1, -1), values) ? `"${MASK}"` : quoted))
      .replace(URL_IN_TEXT, (url) => (holds(url, values) ? MASK : url)),
    values,
    1,
  );
  return values.isIn(masked, LONG_VALUE) ? MASK : masked;
}

/** The name of a file or a column without the long values. A short one is no sign that the name is about its record. */
export function maskName(name: string, values: ValueSet): string {
  const masked = maskSpans(name, values, LONG_VALUE);
  return values.isIn(masked, LONG_VALUE) ? MASK : masked;
}

/** For a notice or an error. */
export function maskRemark<T extends Notice & { hint?: string }>(remark: T, values: ValueSet): T {
  const masked = { ...remark, message: maskMessage(remark.message, values) };
  if (remark.hint !== undefined) masked.hint = maskMessage(remark.hint, values);
  if (remark.source !== undefined) masked.source = maskName(remark.source, values);
  return masked;
}

/** Whether a text holds a value as a token, or a long value as part of one, as in `anna@example.org.pdf`. */
export function holds(text: string, values: ValueSet): boolean {
  return values.isIn(text) || values.spansIn(text, LONG_VALUE).length > 0;
}

/** A copy of plain data, with `change` applied to each text in it. */
export function mapTexts<T>(data: T, change: (text: string) => string): T {
  if (typeof data === "string") return change(data) as T;
  if (Array.isArray(data)) return data.map((item: unknown) => mapTexts(item, change)) as T;
  if (typeof data !== "object" || data === null) return data;
  return Object.fromEntries(Object.entries(data).map(([key, member]) => [key, mapTexts(member, change)])) as T;
}

function maskSpans(text: string, values: ValueSet, minLength: number): string {
  let masked = "";
  let done = 0;
  for (const span of values.spansIn(text, minLength).sort((a, b) => a.start - b.start)) {
    const { start, end } = span;
    const isShort = end - start < LONG_VALUE;
    if (isShort && (!isWholeToken(text, span) || SMALL_NUMBER.test(text.slice(start, end)))) continue;
    if (start >= done) masked += text.slice(done, start) + MASK;
    done = Math.max(done, end);
  }
  return masked + text.slice(done);
}
