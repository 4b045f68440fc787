import { linearRegex, type Span } from "../../schema/linear-regex.js";
import { plural } from "../../schema/words.js";
import type { ActionOf } from "../../schema/workflow.js";
import { inPlainForm, type Match, merged } from "../finders/matches.js";
import { findSignatures } from "../finders/signatures.js";
import { type Line, threadLines } from "../finders/thread.js";
import { expressionIds, type Plan } from "../plan.js";
import { editText } from "../redaction.js";
import { applySearch, type Search } from "../search-step.js";
import type { Act, Work } from "../work.js";

export const boilerplate: Act<"boilerplate"> = (action, work) => {
  const { find = "expressions", mode = "report", replacement } = action;
  if (find === "expressions") return applySearch(expressionSearch(action, work.plan), action, work, "expressions");
  const spans = find === "signature" ? signaturesOf(work) : earlierMessagesOf(work);
  const text = mode === "remove" ? "" : (replacement ?? `[${find.toUpperCase()}]`);
  if (mode !== "report")
    editText(
      work,
      spans.map((span) => ({ ...span, text })),
    );
  return plural(spans.length, find === "signature" ? "signature" : "quoted part");
};

export function expressionSearch(action: ActionOf<"boilerplate">, plan: Plan): Search {
  const regexes = expressionIds(action, plan).map((name) => {
    const { pattern, ignore_case } = plan.expressions[name]!;
    return { name, regex: linearRegex(pattern, { ignoreCase: ignore_case }) };
  });
  const matchesIn = (text: string): Match[] =>
    regexes.flatMap(({ name, regex }) => regex.spansIn(text).map((span) => ({ ...span, name })));
  return {
    find: (text) =>
      merged([...matchesIn(text), ...inPlainForm(text, (plain) => (plain === text ? [] : matchesIn(plain)))]),
    replacementOf: (name) =>
      action.mode === "remove"
        ? ""
        : (action.replacement ?? plan.expressions[name]!.replacement ?? `[${name.toUpperCase()}]`),
  };
}

function signaturesOf({ text, fields }: Work): Span[] {
  const spans = findSignatures(text);
  fields.signatures = spans.map(({ start, end }) => text.slice(start, end));
  return spans;
}

function earlierMessagesOf({ text, fields }: Work): Span[] {
  const lines = threadLines(text);
  const part = (isIn: (level: number) => boolean): string =>
    lines.flatMap((line) => (isIn(line.level) ? line.text : [])).join("\n");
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
