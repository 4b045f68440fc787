import { quote } from "../../lib/words.js";
import type { CsvOptions } from "../../schema/sources/read-options.js";
import type { DateOrder, DecimalMark, InferredColumn } from "../../schema/stored/inferred-schema.js";
import * as t from "../values/traits.js";
import { commonTraits, countWhere, examplesWhere, type Profile } from "./profile.js";

// Locale inference: decides a column's decimal mark (`1,234`) and date order (`01/02/2026`) when its values are
// ambiguous. Each of the two is a `Question`.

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

/** The evidence for one column's decimal mark and date order. */
export interface ColumnEvidence {
  profile: Profile;
  known?: InferredColumn;
  readBefore?: Answers;
  unsure?: Answers;
}

/** The decimal mark or date order decided for one column. */
export interface LocaleDecision {
  /** Absent when there is no evidence either way. */
  answer?: string;
  /** Whether the column's own values show the answer. Only then do later files inherit it. */
  isProved?: boolean;
  /** Whether values can be read two ways, and the column does not say which. */
  isAssumed?: boolean;
}

export interface FileContext {
  delimiter: string;
  settings: Answers;
  /** The answers on which the file's decided columns agree, whether decided by this file or by earlier ones. */
  shared: Answers;
  /** Whether a value such as `1.250,00` shows that the file uses decimal commas, so that `38,40` is not a list. */
  hasSureCommas: boolean;
}

export function answersSetBy({ decimal, thousands, date_order }: CsvOptions = {}): Answers {
  return {
    decimal: decimal ?? (thousands === "." ? "," : thousands === "," ? "." : undefined),
    // Dates that start with the year need no order.
    date_order: date_order === "ymd" ? undefined : date_order,
  };
}

export function fileContext(columns: ColumnEvidence[], options: CsvOptions, delimiter: string): FileContext {
  const ofFamily = ({ family }: Question): ColumnEvidence[] =>
    columns.filter(({ profile }) => commonTraits(profile) & family);
  const sharedAnswer = (question: Question): string | undefined => {
    const all = ofFamily(question).map(({ profile, known }) => ownAnswer(profile, question) ?? known?.[question.key]);
    const answers = new Set(all.filter(Boolean));
    return answers.size === 1 ? [...answers][0] : undefined;
  };
  return {
    hasSureCommas: ofFamily(MARK).some(({ profile }) => profile.some(({ traits }) => traits & t.GROUPED_WITH_COMMA)),
    delimiter,
    settings: answersSetBy(options),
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

/** Decides one column's decimal mark or date order, if possible. Calls `onGuess` when the answer is uncertain. */
export function decideLocale(
  question: Question,
  column: ColumnEvidence,
  file: FileContext,
  onGuess: (message: string) => void,
): LocaleDecision {
  const { key } = question;
  const { profile, known } = column;
  const tell = (example: string, answer: string, why: string): void =>
    onGuess(`${quote(example)} is read with csv.${key} "${answer}", ${why}. Set it if that is wrong.`);
  const own = ownAnswer(profile, question);
  const setting = file.settings[key];
  const example = twoWayExample(profile, question);
  // `isAssumed` records the answer, so that the file is still read this way if the setting is later removed.
  if (setting) return { answer: setting, isProved: own === setting, isAssumed: !own && example !== undefined };

  if (own === "," && file.delimiter === "," && known?.[key] !== own) {
    const withComma = examplesWhere(profile, (traits) => (traits & t.NUMBER) === t.COMMA)[0]!.text;
    tell(withComma, own, "although between commas it may also be a list");
  }
  if (own) return { answer: own, isProved: true };
  if (example === undefined) return { answer: known?.[key] ?? column.unsure?.[key] };

  const { answer, doubt } = assume(question, column, file);
  if (answer && doubt) tell(example, answer, doubt);
  return { answer, isAssumed: true };
}

/** The best answer for a column whose values allow both. `doubt` says why it is less than certain. */
function assume(
  question: Question,
  { profile, known, readBefore, unsure }: ColumnEvidence,
  file: FileContext,
): { answer?: string; doubt?: string } {
  const { key } = question;
  const although = `although it ${question.doubt}`;
  const custom = customAnswer(question, profile, file.delimiter);
  const inherited = known?.[key];
  if (inherited) {
    const isUnusual = question === ORDER && custom !== undefined && custom !== inherited;
    return { answer: inherited, doubt: isUnusual ? "as in earlier files" : undefined };
  }
  if (readBefore?.[key]) return { answer: readBefore[key], doubt: `as when the file was last converted, ${although}` };
  if (unsure?.[key]) {
    const isUsual = question === ORDER && custom === unsure[key];
    return { answer: unsure[key], doubt: isUsual ? undefined : `as in earlier files, ${although}` };
  }

  const shared = file.shared[key];
  if (question === ORDER && custom && shared !== "mdy") return { answer: custom };
  const isBetweenCommas = question === MARK && (file.delimiter === "," || file.delimiter === "");
  if (isBetweenCommas && custom && shared === custom) return { answer: custom };
  // In a comma-delimited file, another column's `38,40` may be a list, so it does not override the convention.
  const mayBeList = isBetweenCommas && custom !== undefined && !file.hasSureCommas;
  if (shared && !mayBeList) return { answer: shared, doubt: `as the file's other columns show, ${although}` };
  // The conventional default is not used for a column that has had both marks.
  return known?.contested ? {} : { answer: custom, doubt: `as is usual, ${although}` };
}

/** The answer supported by more of the column's unambiguous values. Undefined on a tie. */
function ownAnswer(profile: Profile, { family, bits, answers }: Question): string | undefined {
  const [first = 0, second = 0] = bits.map((bit) => countWhere(profile, (traits) => (traits & family) === bit));
  return first === second ? undefined : answers[first > second ? 0 : 1];
}

function customAnswer(question: Question, profile: Profile, delimiter: string): string | undefined {
  const anyTwoWay = (matches: (traits: number) => unknown): boolean =>
    countWhere(profile, (traits) => traits & t.TWO_WAYS && matches(traits)) > 0;
  if (question === ORDER) return anyTwoWay((traits) => !(traits & t.DOTTED)) ? undefined : "dmy";
  // In a semicolon-delimited file, `1.234` is as likely to be an integer with a thousands mark.
  return delimiter === ";" || anyTwoWay((traits) => traits & t.HAS_COMMA) ? undefined : ".";
}
