import { quote } from "../../lib/words.js";
import type { ColumnOptions, CsvOptions } from "../../schema/sources/read-options.js";
import type { Assumption, InferredColumn } from "../../schema/stored/inferred-schema.js";
import type { Notify } from "../read-context.js";
import { type ColumnPlan, pinnedPlan } from "../values/cells.js";
import * as t from "../values/traits.js";
import { codeExample, unsupportedCode } from "./codes.js";
import {
  allowedTraits,
  type Answers,
  type ColumnEvidence,
  decideLocale,
  type FileContext,
  fileContext,
  MARK,
  ORDER,
  type Question,
  twoWayExample,
} from "./locale-inference.js";
import { commonTraits, countWhere, examplesWhere, type Profile, type ValueRules } from "./profile.js";

interface Evidence extends ColumnEvidence {
  name: string;
  rules: ValueRules;
  pin?: ColumnOptions;
}

export interface Typing {
  plan: ColumnPlan;
  /** The column's entry in the inferred schema, which later files inherit. */
  inferredColumn: InferredColumn;
  /** What had to be assumed, because the column's own values did not decide it. */
  assumed?: Pick<Assumption, "key" | "value">;
}

const FAMILIES = { number: t.NUMBER, date: t.DATE, boolean: t.BOOLEAN, time: t.TIME };
const FAMILY_OF_PIN: Partial<Record<ColumnPlan["type"], string>> = { integer: "number", datetime: "date" };
const QUESTIONS: Record<string, Question | undefined> = { number: MARK, date: ORDER };

/** Decides every column's type from what all its values could be. */
export function decideTypes(columns: Evidence[], options: CsvOptions, delimiter: string, notify: Notify): Typing[] {
  // Codes, such as IP addresses, say nothing of how the file writes its numbers.
  const witnesses = columns.filter(({ pin, profile, known }) =>
    pin?.type ? pin.type !== "string" : codeExample(profile, known) === undefined,
  );
  const file = fileContext(witnesses, options, delimiter);
  return columns.map((column) =>
    decideType(column, file, (code, message) => notify(code, `Column ${quote(column.name)}${message}`)),
  );
}

function decideType(column: Evidence, file: FileContext, notify: Notify): Typing {
  const { name, profile, pin, known, rules } = column;
  const asText = (inferredColumn: Partial<InferredColumn> = {}): Typing => ({
    plan: { ...rules, type: "string", pinned: false },
    inferredColumn: { name, ...inferredColumn },
  });
  const asTyped = (plan: ColumnPlan, type: string, question?: Question): Typing => {
    if (!question) return { plan, inferredColumn: { name, type } };
    const onGuess = (message: string): void => notify("COLUMN_READING_GUESSED", `: ${message}`);
    const { answer, isProved, isAssumed } = decideLocale(question, column, file, onGuess);
    const answers: Answers = { [question.key]: answer };
    return {
      plan: { ...plan, ...answers },
      inferredColumn: { name, type, ...(isProved && answers) },
      assumed: isAssumed ? { key: question.key, value: answer } : undefined,
    };
  };

  const pinned = pin && pinnedPlan(pin);
  if (pinned) {
    const type = FAMILY_OF_PIN[pinned.type] ?? pinned.type;
    const refusesCodes = (pin.strict && unsupportedCode(profile, known) !== undefined) || undefined;
    return asTyped({ ...rules, ...pinned, refusesCodes }, type, pinned.formats ? undefined : QUESTIONS[type]);
  }

  const allowed = allowedTraits(file);
  const found = profile.length === 0 ? known?.type : familyOf(profile, commonTraits(profile) & allowed, known);
  const textByInheritance = found === "string" ? undefined : ({ key: "type", value: "string" } as const);
  if (known?.type === "string") {
    if (known.mixed && found !== "string") {
      notify(
        "COLUMN_MIXED",
        " stays text, because an earlier file had codes or stray values in it. To change that, pin its type in source.columns.",
      );
    }
    return { ...asText({ type: "string" }), assumed: textByInheritance };
  }
  if (found === undefined) {
    const example = examplesWhere(profile, () => true)[0];
    const advice = 'To make dates of them, give the column a format such as "DD/MM/20YY"';
    if (example)
      notify("COLUMN_AMBIGUOUS", ` stays as typed, because ${quote(example.text)} has no century. ${advice}.`);
    return asText();
  }
  if (found === "string" || (known?.type ?? found) !== found) {
    const code = commonTraits(profile) & allowed ? codeExample(profile, known) : undefined;
    if (code !== undefined) {
      const advice = "To read it as a number or a date, pin its type in source.columns";
      notify("COLUMN_CODES", ` is kept as text, because ${quote(code)} may be a code. ${advice}.`);
      // `mixed` makes later files with plain numbers or dates get a notice of why the column stays text.
      return asText({ type: "string", mixed: true });
    }
    const hasCodes = countWhere(profile, (traits) => traits & t.IDENTIFIER) > 0;
    const mixed = (explainText(profile, allowed, notify) && !hasCodes) || undefined;
    return { ...asText({ type: "string", mixed }), assumed: textByInheritance };
  }

  const question = QUESTIONS[found];
  const type = found === "date" ? "datetime" : (found as ColumnPlan["type"]);
  const typing = asTyped({ ...rules, type, pinned: false }, found, question);
  const { assumed } = typing;
  if (question && assumed && assumed.value === undefined) {
    const example = twoWayExample(profile, question)!;
    notify(
      "COLUMN_AMBIGUOUS",
      ` stays as typed, because ${quote(example)} ${question.doubt}. Set csv.${question.key}.`,
    );
    return { ...asText(), assumed };
  }
  return typing;
}

/** Undefined for dates with two-digit years, which are neither text nor readable. */
function familyOf(profile: Profile, common: number, known?: InferredColumn): string | undefined {
  if (common & t.SHORT_YEAR) return undefined;
  if (codeExample(profile, known) !== undefined) return "string";
  return Object.entries(FAMILIES).find(([, bits]) => common & bits)?.[0] ?? "string";
}

/** Says why a column is text when most of its values are not. False if there is nothing to say. */
function explainText(profile: Profile, allowed: number, notify: Notify): boolean {
  const having = (bits: number): number => countWhere(profile, (traits) => traits & bits);
  const total = countWhere(profile, () => true);
  const readings = Object.entries(FAMILIES).flatMap(([family, bits]) =>
    [t.POINT, t.COMMA, t.DMY, t.MDY, t.BOOLEAN, t.TIME]
      .filter((bit) => bit & bits & allowed)
      .map((bit) => ({ family, bit, inFamily: having(bits), count: having(bit) })),
  );
  const { family, bit, count, inFamily } = readings.sort((a, b) => b.inFamily - a.inFamily || b.count - a.count)[0]!;
  const hasTextCells = inFamily > 0 && having(t.TEXT_CELL) > 0;
  if ((inFamily * 2 < total && !hasTextCells) || count === total) return false;
  const examples = examplesWhere(profile, (traits) => !(traits & bit)).map(
    ({ line, text }) => `${quote(text, 60)} on line ${line}`,
  );
  let cause = `not every value is a ${family}`;
  if (inFamily === total) cause = `its ${family}s are not all written the same way`;
  if (hasTextCells) cause = `some cells hold text and not a ${family}`;
  let advice = "To reject such rows instead, pin its type in source.columns";
  if (family === "number" && !hasTextCells && count + having(t.IDENTIFIER) === total) {
    cause = "some of its numbers look like identifiers, by a leading zero or plus or by their length";
    advice = "To read them as numbers, pin its type in source.columns";
  }
  notify("COLUMN_MIXED", ` is kept as text, because ${cause}: ${examples.join(", ")}. ${advice}.`);
  return true;
}
