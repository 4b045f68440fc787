import type { CsvOptions } from "../../schema/file-source.js";
import type { DateOrder, DecimalMark, LearnedColumn } from "../../schema/learned.js";
import { quote } from "../../schema/words.js";
import * as t from "../values/traits.js";
import { commonTraits, countWhere, examplesWhere, type Profile } from "./profile.js";

// Settles the two questions that a column's values may leave open: `1,234` and `01/02/2026`.

export interface Question {
  key: "decimal" | "date_order";
  family: number;
  bits: [number, number];
  answers: [string, string];
  doubt: string;
}

export const MARK: Question = {
  key: "decimal",
  family: t.NUMBER,
  bits: [t.POINT, t.COMMA],
  answers: [".", ","],
  doubt: "may have a decimal mark or a thousands mark",
};
export const ORDER: Question = {
  key: "date_order",
  family: t.DATE,
  bits: [t.DMY, t.MDY],
  answers: ["dmy", "mdy"],
  doubt: "may have the day or the month first",
};

export interface Answers {
  decimal?: DecimalMark;
  date_order?: DateOrder;
}

export interface FileContext {
  delimiter: string;
  settings: Answers;
  /** What the file's columns that settle a question agree on. */
  shared: Answers;
}

export function fileContext(
  profiles: Profile[],
  { decimal, thousands, date_order }: CsvOptions,
  delimiter: string,
): FileContext {
  const sharedAnswer = (question: Question): string | undefined => {
    const typed = profiles.filter((profile) => commonTraits(profile) & question.family);
    const answers = new Set(typed.map((profile) => ownAnswer(profile, question)).filter(Boolean));
    return answers.size === 1 ? [...answers][0] : undefined;
  };
  return {
    delimiter,
    settings: {
      decimal: decimal ?? (thousands === "." ? "," : thousands === "," ? "." : undefined),
      // Dates that start with the year need no order.
      date_order: date_order === "ymd" ? undefined : date_order,
    },
    shared: { decimal: sharedAnswer(MARK), date_order: sharedAnswer(ORDER) } as Answers,
  };
}

/** The traits that the settings leave possible. */
export function allowedTraits({ settings }: FileContext): number {
  const ruledOut = ({ key, bits, answers }: Question): number =>
    settings[key] ? bits[settings[key] === answers[0] ? 1 : 0] : 0;
  return ~(ruledOut(MARK) | ruledOut(ORDER));
}

export function twoWayExample(profile: Profile, { family }: Question): string | undefined {
  return examplesWhere(profile, (traits) => traits & t.TWO_WAYS && traits & family)[0]?.text;
}

/** The answer for one column, if there is one. `onGuess` is told when it is less than certain. */
export function settle(
  question: Question,
  profile: Profile,
  known: LearnedColumn | undefined,
  file: FileContext,
  onGuess: (message: string) => void,
): Answers {
  const { key, doubt } = question;
  const inherited = known?.[key];
  const guessed = (answer: string, example: string, why: string): Answers => {
    onGuess(`${quote(example)} is read with csv.${key} "${answer}", ${why}. Set it if that is wrong.`);
    return { [key]: answer };
  };
  if (file.settings[key]) return { [key]: file.settings[key] };

  const own = ownAnswer(profile, question);
  if (own === "," && file.delimiter === "," && inherited !== own) {
    const example = examplesWhere(profile, (traits) => (traits & t.NUMBER) === t.COMMA)[0]!.text;
    return guessed(own, example, "although between commas it may also be a list");
  }
  const example = twoWayExample(profile, question);
  if (own || example === undefined) return { [key]: own ?? inherited };

  const custom = customAnswer(question, profile, file.delimiter);
  if (inherited)
    return custom && custom !== inherited && key === "date_order"
      ? guessed(inherited, example, "as in earlier files")
      : { [key]: inherited };
  // With commas between cells, a decimal point needs no defence.
  if (custom && (key === "date_order" ? file.shared[key] !== "mdy" : file.delimiter === "," || file.delimiter === ""))
    return { [key]: custom };
  const shared = file.shared[key];
  if (shared) return guessed(shared, example, `as the file's other columns show, although it ${doubt}`);
  return custom ? guessed(custom, example, `as is usual, although it ${doubt}`) : {};
}

/** The answer that more of the column's values insist on. */
function ownAnswer(profile: Profile, { family, bits, answers }: Question): string | undefined {
  const [first = 0, second = 0] = bits.map((bit) => countWhere(profile, (traits) => (traits & family) === bit));
  return first === second ? undefined : answers[first > second ? 0 : 1];
}

function customAnswer(question: Question, profile: Profile, delimiter: string): string | undefined {
  const anyTwoWay = (matches: (traits: number) => unknown): boolean =>
    countWhere(profile, (traits) => traits & t.TWO_WAYS && matches(traits)) > 0;
  if (question === ORDER) return anyTwoWay((traits) => !(traits & t.DOTTED)) ? undefined : "dmy";
  // Where semicolons separate cells, 1.234 is as often a whole number.
  return delimiter === ";" || anyTwoWay((traits) => traits & t.HAS_COMMA) ? undefined : ".";
}
