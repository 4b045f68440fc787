import type { Static } from "@sinclair/typebox";
import { openContent } from "../formats/content.js";
import { identify } from "../formats/identify.js";
import { readRecords } from "../formats/read.js";
import type { Input } from "../formats/read-context.js";
import { formatPath } from "../lib/path.js";
import { quote } from "../lib/words.js";
import { newReadContext } from "../run/new-read-context.js";
import { RejectLimit } from "../run/reject-limit.js";
import type { Config } from "../schema/config/config.js";
import { pipelineIdFrom } from "../schema/config/pipeline-id.js";
import { type ColumnOptions, type CsvOptions, isReadAsCsv, type ReadOptions } from "../schema/sources/read-options.js";
import type { FileSource } from "../schema/sources/uploads.js";
import type { InferredColumn } from "../schema/stored/inferred-schema.js";
import type { Notice } from "../schema/stored/receipt.js";
import { chooseRecords, guessRecords } from "./draft/records-path.js";
import { guessSheet } from "./draft/sheet.js";

const PINS: Record<string, ColumnOptions["type"]> = {
  string: "string",
  number: "number",
  boolean: "boolean",
  date: "datetime",
};

/** The format of a file, and where its records are. */
export async function guessReading(
  input: Input,
  notify: (notice: Notice) => void,
  { encoding, excel }: Partial<ReadOptions> = {},
): Promise<ReadOptions> {
  const content = await openContent(input);
  const { format, text } = await identify(content, encoding, () => undefined);
  const needsSheet = format === "excel" && excel?.sheet === undefined && !content.gzipped;
  const sheet = needsSheet ? await guessSheet(input, notify) : undefined;
  if (sheet !== undefined) return { format, excel: { sheet } };
  const guess = await guessRecords(format, text, input.name);
  const whyNotWhole = guess.isLarge ? "The file is too large to be one record" : undefined;
  const { records_path, notices } = chooseRecords(guess, whyNotWhole);
  for (const { code, message } of notices) notify({ code, message: `${input.name}: ${message}`, source: input.name });
  return records_path === undefined ? { format } : { format, records_path };
}

/** Drafts a config for a sample file, and reads the whole file with that config to prove that it works. */
export async function draftConfig(input: Input, onNotice: (notice: Notice) => void): Promise<Config> {
  const source: Static<typeof FileSource> = { type: "file", ...(await guessReading(input, onNotice)) };
  const config = { id: pipelineIdFrom(input.name), source };
  if (source.format === "other") return config;
  const guesses: string[] = [];
  const readContext = newReadContext(config, input.name, {}, (notice) => {
    if (notice.code === "COLUMN_READING_GUESSED") guesses.push(notice.message);
    onNotice(notice);
  });
  const limit = new RejectLimit(undefined);
  for await (const { count, rejects } of readRecords(input, readContext)) limit.add(count, rejects);
  limit.end();
  if (!isReadAsCsv(source.format)) return config;
  const columns = readContext.inferred.columns ?? [];
  source.csv = conventionsOf(columns, guesses);
  source.columns = Object.fromEntries(columns.map(pinOf));
  return config;
}

/**
 * The date order and decimal mark on which the sample's columns agree, for later files that do not show their own.
 * One that was only guessed is left out, since a setting would silence the guess's notice and overrule later evidence.
 */
function conventionsOf(columns: InferredColumn[], guesses: string[]): CsvOptions | undefined {
  const isGuessed = ({ name }: InferredColumn): boolean =>
    guesses.some((message) => message.includes(`Column ${quote(name)}`));
  function agreed<Key extends "date_order" | "decimal">(key: Key): InferredColumn[Key] {
    const showing = columns.filter((column) => column[key] !== undefined);
    const answers = new Set(showing.map((column) => column[key]));
    return answers.size === 1 && !showing.every(isGuessed) ? showing[0]![key] : undefined;
  }
  const conventions = { date_order: agreed("date_order"), decimal: agreed("decimal") };
  return (conventions.date_order ?? conventions.decimal) ? conventions : undefined;
}

/**
 * Pins a column's type. Numbers and booleans are `strict`, so that a type inferred from one sample never alters a later
 * value. A column whose type the sample left undecided gets no pin.
 */
function pinOf({ name, type }: InferredColumn): [string, ColumnOptions] {
  return [
    /^"|\[\]$/.test(name) ? formatPath([name]) : name,
    { type: PINS[type ?? ""], strict: type === "number" || type === "boolean" || undefined },
  ];
}
