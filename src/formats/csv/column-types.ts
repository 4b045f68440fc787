import type { ColumnOptions, CsvOptions } from "../../schema/file-source.js";
import type { DateOrder, DecimalMark, LearnedColumn } from "../../schema/learned.js";
import { quote } from "../../schema/words.js";
import type { Notify } from "../reading.js";
import { type ColumnPlan, pinnedPlan } from "../values/cells.js";
import * as t from "../values/traits.js";
import { commonTraits, countWhere, examplesWhere, type Profile, type ValueRules } from "./profile.js";

export interface Evidence {
  name: string;
  profile: Profile;
  rules: ValueRules;
  pin?: ColumnOptions;
  known?: LearnedColumn;
}

export interface Typing {
  plan: ColumnPlan;
  /** What later files inherit. */
  lesson: LearnedColumn;
}

/** A question with two answers that a column's values may leave open. */
interface Choice<T> {
  key: "decimal" | "date_order";
  family: number;
  bits: [number, number];
  answers: [T, T];
  doubt: string;
}

const MARK: Choice<DecimalMark> = {
  key: "decimal",
  family: t.NUMBER,
  bits: [t.POINT, t.COMMA],
  answers: [".", ","],
  doubt: "may have a decimal mark or a thousands mark",
};
const ORDER: Choice<DateOrder> = {
  key: "date_order",
  family: t.DATE,
  bits: [t.DMY, t.MDY],
  answers: ["dmy", "mdy"],
  doubt: "may have the day or the month first",
};
const FAMILIES = { number: t.NUMBER, date: t.DATE, boolean: t.BOOLEAN, time: t.TIME };
const FAMILY_OF_PIN = {
  string: "string",
  integer: "number",
  number: "number",
  boolean: "boolean",
  date: "date",
  datetime: "date",
  time: "time",
};

/** Decides every column's type from what all its values could be. */
export function decideTypes(columns: Evidence[], options: CsvOptions, delimiter: string, notify: Notify): Typing[] {
  const decimal = options.decimal ?? (options.thousands === "." ? "," : options.thousands === "," ? "." : undefined);
  // Dates that start with the year need no order, so "ymd" only rules the other two out.
  const order = options.date_order === "ymd" ? undefined : options.date_order;
  const inFile = { decimal: sharedAnswer(columns, MARK), date_order: sharedAnswer(columns, ORDER) };

  return columns.map((column) => {
    const { name, profile, pin, known, rules } = column;
    const label = `Column ${quote(name)}`;
    const asText = (type?: string): Typing => ({
      plan: { ...rules, type: "string", pinned: false },
      lesson: { name, type },
    });
    const twoWays = (choice: Choice<unknown>): string | undefined =>
      examplesWhere(profile, (traits) => traits & t.TWO_WAYS && traits & choice.family)[0]?.text;

    function settle<T extends string>(
      choice: Choice<T>,
      setting: T | undefined,
      custom: T | undefined,
      quietly: boolean,
    ): T | undefined {
      const certain = setting ?? ownAnswer(profile, choice) ?? (known?.[choice.key] as T | undefined);
      const example = twoWays(choice);
      if (certain || example === undefined) return certain;
      const sibling = inFile[choice.key] as T | undefined;
      const guess = sibling ?? custom;
      if (guess && !(quietly && guess === custom)) {
        const why = sibling ? "as the file's other columns show" : "which is the usual reading";
        const reading = `It is read with csv.${choice.key} "${guess}", ${why}`;
        notify(
          "COLUMN_READING_GUESSED",
          `${label}: ${quote(example)} ${choice.doubt}. ${reading}; set it if that is wrong.`,
        );
      }
      return guess;
    }
    const settleMark = (): DecimalMark | undefined => {
      // Where semicolons separate cells, 1.234 is as often a whole number.
      const custom = delimiter !== ";" && !hasTwoWayComma(profile) ? "." : undefined;
      return settle(MARK, decimal, custom, delimiter === "," || delimiter === "");
    };
    const settleOrder = (): DateOrder | undefined => {
      const dotted = countWhere(profile, (traits) => traits & t.TWO_WAYS && !(traits & t.DOTTED)) === 0;
      return settle(ORDER, order, dotted ? "dmy" : undefined, true);
    };

    const pinned = pin && pinnedPlan(pin);
    if (pinned) {
      const type = FAMILY_OF_PIN[pinned.type];
      const traits = {
        decimal: type === "number" ? settleMark() : undefined,
        date_order: type === "date" && !pinned.formats ? settleOrder() : undefined,
      };
      return { plan: { ...rules, ...pinned, ...traits }, lesson: { name, type, ...traits } };
    }

    const allowed = ~(
      (decimal ? MARK.bits[decimal === "." ? 1 : 0] : 0) | (order ? ORDER.bits[order === "dmy" ? 1 : 0] : 0)
    );
    const common = commonTraits(profile) & allowed;
    const found = profile.size === 0 ? known?.type : familyOf(profile, common, known);
    if (found === undefined) {
      if (profile.size > 0) {
        const example = quote(examplesWhere(profile, () => true)[0]!.text);
        const advice = 'To make dates of them, give the column a format such as "DD/MM/20YY"';
        notify("COLUMN_AMBIGUOUS", `${label} stays as typed, because ${example} has no century. ${advice}.`);
      }
      return asText();
    }
    if (found === "string" || (known?.type && known.type !== found)) {
      if (known?.type !== "string") explainText(label, profile, allowed, notify);
      return asText("string");
    }

    const choice = found === "number" ? MARK : found === "date" ? ORDER : undefined;
    const traits = {
      decimal: choice === MARK ? settleMark() : undefined,
      date_order: choice === ORDER ? settleOrder() : undefined,
    };
    const example = choice && !traits[choice.key] ? twoWays(choice) : undefined;
    if (choice && example !== undefined) {
      notify(
        "COLUMN_AMBIGUOUS",
        `${label} stays as typed, because ${quote(example)} ${choice.doubt}. Set csv.${choice.key}.`,
      );
      return asText();
    }
    const type = found === "date" ? "datetime" : (found as ColumnPlan["type"]);
    return { plan: { ...rules, type, pinned: false, ...traits }, lesson: { name, type: found, ...traits } };
  });
}

/** Undefined for dates with two-digit years, which are neither text nor readable. */
function familyOf(profile: Profile, common: number, known?: LearnedColumn): string | undefined {
  if (common & t.SHORT_YEAR) return known?.type === "string" ? "string" : undefined;
  const onlyCodes = countWhere(profile, (traits) => !(traits & t.DOUBTFUL)) === 0 && known?.type !== "number";
  if (common & t.NUMBER && onlyCodes) return "string";
  return Object.entries(FAMILIES).find(([, bits]) => common & bits)?.[0] ?? "string";
}

/** The answer that more of the column's values insist on. */
function ownAnswer<T>(profile: Profile, { family, bits, answers }: Choice<T>): T | undefined {
  const [first = 0, second = 0] = bits.map((bit) => countWhere(profile, (traits) => (traits & family) === bit));
  return first === second ? undefined : answers[first > second ? 0 : 1];
}

/** The answer of the file's columns that settle the question, if they agree. */
function sharedAnswer<T>(columns: Evidence[], choice: Choice<T>): T | undefined {
  const typed = columns.filter(({ profile, pin }) => commonTraits(profile) & choice.family && pin?.type !== "string");
  const answers = new Set(typed.map(({ profile }) => ownAnswer(profile, choice)).filter(Boolean));
  return answers.size === 1 ? [...answers][0] : undefined;
}

function hasTwoWayComma(profile: Profile): boolean {
  return countWhere(profile, (traits) => traits & t.TWO_WAYS && traits & t.HAS_COMMA) > 0;
}

/** Says why a column is text when most of its values are not. */
function explainText(label: string, profile: Profile, allowed: number, notify: Notify): void {
  const total = countWhere(profile, () => true);
  const readings = Object.entries(FAMILIES).flatMap(([family, bits]) =>
    [t.POINT, t.COMMA, t.DMY, t.MDY, t.BOOLEAN, t.TIME]
      .filter((bit) => bit & bits & allowed)
      .map((bit) => ({
        family,
        bit,
        inFamily: countWhere(profile, (x) => x & bits),
        count: countWhere(profile, (x) => x & bit),
      })),
  );
  const { family, bit, count, inFamily } = readings.sort((a, b) => b.inFamily - a.inFamily || b.count - a.count)[0]!;
  if (inFamily * 2 < total || count === total) return;
  const examples = examplesWhere(profile, (traits) => !(traits & bit)).map(
    ({ line, text }) => `${quote(text, 60)} on line ${line}`,
  );
  const cause =
    inFamily === total ? `its ${family}s are not all written the same way` : `not every value is a ${family}`;
  const advice = "To reject such rows instead, pin its type in source.columns";
  notify("COLUMN_MIXED", `${label} is kept as text, because ${cause}: ${examples.join(", ")}. ${advice}.`);
}
