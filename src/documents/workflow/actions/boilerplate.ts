import type { Span } from "../../../lib/linear-regex.js";
import { plural } from "../../../lib/words.js";
import { applyMatcher } from "../../redaction/apply-matcher.js";
import { findSignatures } from "../../redaction/finders/signatures.js";
import { type Line, threadLines } from "../../redaction/finders/thread.js";
import { excerptsOf, expressionMatcher, replacementFor } from "../../redaction/matchers.js";
import { editText } from "../../redaction/redaction.js";
import type { Act, Work } from "../work.js";

export const boilerplate: Act<"boilerplate"> = (action, work) => {
  const { find = "expressions", mode = "report" } = action;
  if (find === "expressions") return applyMatcher(expressionMatcher(action, work.plan), action, work, "expressions");
  const spans = find === "signature" ? signaturesOf(work) : earlierMessagesOf(work);
  const text = replacementFor(action, find);
  if (mode !== "report")
    editText(
      work,
      spans.map((span) => ({ ...span, text })),
    );
  return plural(spans.length, find === "signature" ? "signature" : "quoted part");
};

function signaturesOf(work: Work): Span[] {
  const spans = findSignatures(work.text);
  work.fields.signatures = excerptsOf(work, spans);
  return spans;
}

function earlierMessagesOf(work: Work): Span[] {
  const { text, fields } = work;
  const lines = threadLines(text);
  const texts = excerptsOf(
    work,
    lines.map((line) => ({ start: line.textStart, end: line.textStart + line.text.length })),
  );
  const part = (isIn: (level: number) => boolean): string =>
    texts.filter((line, i) => line && isIn(lines[i]!.level)).join("\n");
  fields.thread = {
    primary: part((level) => level === 0),
    secondary: part((level) => level === 1),
    tertiary: part((level) => level > 1),
  };
  const spans: Span[] = [];
  let last: Line | undefined;
  for (const line of lines) {
    if (line.level > 0 && last?.level) spans.at(-1)!.end = line.end;
    else if (line.level > 0) spans.push({ start: line.start, end: line.end });
    last = line;
  }
  return spans;
}
