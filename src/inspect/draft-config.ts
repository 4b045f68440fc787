import type { Static } from "@sinclair/typebox";
import { openContent } from "../formats/content.js";
import type { Sheet } from "../formats/excel/workbook.js";
import { identify } from "../formats/identify.js";
import { readRecords } from "../formats/read.js";
import type { Input } from "../formats/read-context.js";
import { HarvesterError, toProblem } from "../lib/problem.js";
import { plural, quote } from "../lib/words.js";
import { newReadContext } from "../run/new-read-context.js";
import { RejectLimit } from "../run/reject-limit.js";
import { pipelineIdFrom } from "../schema/config/pipeline-id.js";
import { isReadAsCsv, type ReadOptions } from "../schema/sources/read-options.js";
import type { FileSource } from "../schema/sources/uploads.js";
import type { InferredSchema } from "../schema/stored/inferred-schema.js";
import type { Notice } from "../schema/stored/receipt.js";
import { describePosition } from "../schema/stored/reject.js";
import type { Doubt, Draft } from "./draft/doubt.js";
import { appliesTo, doubtsIn } from "./draft/reader-doubts.js";
import { chooseRecords, guessRecords } from "./draft/records-path.js";
import { guessSheet } from "./draft/sheet.js";
import { conventionsOf, headerDoubts, otherDelimiters, pinOf } from "./draft/table.js";

const SPREADSHEET = /\.(xls[xmb]?|ods)$/i;

type Notify = (notice: Notice) => void;
export type FileDraft = Draft<Static<typeof FileSource>> & { sheet?: Sheet };

/** The format of a file, and where its records are. */
export async function guessReading(
  input: Input,
  notify: Notify,
  { encoding, excel }: Partial<ReadOptions> = {},
): Promise<{ options: ReadOptions; explode?: string; doubts: Doubt[]; sheet?: Sheet }> {
  const content = await openContent(input);
  const { format, text } = await identify(content, encoding, () => undefined);
  if (format === "excel" && excel?.sheet === undefined && !content.gzipped) {
    const { sheet, doubt } = await guessSheet(input, notify);
    if (doubt) return { options: { format, excel: { sheet: sheet!.name } }, doubts: [doubt], sheet };
    return { options: { format }, doubts: [], sheet };
  }
  const guess = await guessRecords(format, text, input.name);
  const whyNotWhole = guess.isLarge ? "The file is too large to be one record" : undefined;
  const { records_path, explode, notices, doubts } = chooseRecords(guess, whyNotWhole);
  for (const { code, message } of notices) notify({ code, message: `${input.name}: ${message}`, source: input.name });
  return { options: records_path === undefined ? { format } : { format, records_path }, explode, doubts };
}

/** Drafts a config for a sample file, and reads the whole file with that config to prove that it works. */
export async function draftConfig(input: Input, notify: Notify): Promise<FileDraft> {
  const draft = await draftInAnyEncoding(input, notify);
  if (draft.config.source.format === "other") return { ...draft, doubts: await spreadsheetDoubts(input, notify) };
  return { ...draft, doubts: draft.doubts.filter((doubt) => appliesTo(draft.config.source.format, doubt)) };
}

async function draftInAnyEncoding(input: Input, notify: Notify): Promise<FileDraft> {
  try {
    return await draftInEncoding(input, undefined, notify);
  } catch (error) {
    const doubt = doubtsOfError(error, input).find(({ key }) => key === "source.encoding");
    if (!doubt) throw error;
    // Any of the candidates shows the format and the types. The draft names none, so a run stops as this read did.
    const draft = await draftInEncoding(input, doubt.alternatives[0] as string, notify).catch(() => {
      throw error;
    });
    const stop = stopOf(error, input, notify);
    return { ...draft, doubts: [...stop, ...draft.doubts] };
  }
}

async function draftInEncoding(input: Input, encoding: string | undefined, notify: Notify): Promise<FileDraft> {
  const { options, explode, doubts, sheet } = await guessReading(input, notify, { encoding });
  const config: FileDraft["config"] = { id: pipelineIdFrom(input.name), source: { type: "file", ...options } };
  if (explode) config.explode = explode;
  if (options.format === "other") return { config, doubts };

  const onNotice = (notice: Notice): void => {
    doubts.push(...doubtsIn(notice.message.slice(`${input.name}: `.length), input.name));
    notify(notice);
  };
  let trial: Trial;
  try {
    trial = await tryReading(input, { ...options, encoding }, onNotice);
  } catch (error) {
    const keys = doubtsOfError(error, input)
      .filter((doubt) => appliesTo(options.format, doubt))
      .map(({ key }) => key);
    if (keys.length === 0 || keys.includes("source.encoding")) throw error;
    return { config, doubts: [...doubts, ...stopOf(error, input, notify)], sheet };
  }
  const { inferred, limit } = trial;
  if (limit.first) {
    const { position, reason } = limit.first;
    const message = `${input.name}: ${plural(limit.rejected, "record")} would be rejected. The first is ${describePosition(position)}: ${reason}.`;
    onNotice({ code: "SAMPLE_HAS_REJECTS", message, source: input.name });
  }
  if (!isReadAsCsv(options.format)) return { config, doubts, sheet };

  doubts.push(...headerDoubts(inferred, input.name));
  if (options.format === "csv") doubts.push(...(await delimiterDoubts(input, { ...options, encoding }, inferred)));
  const columns = inferred.columns ?? [];
  // Under another delimiter, what looks like a decimal comma is none.
  const isSplitDoubted = doubts.some(({ key }) => key === "source.csv.delimiter");
  const conventions = conventionsOf(isSplitDoubted ? [] : columns, doubts, input.name);
  config.source.csv = conventions.csv;
  config.source.columns = Object.fromEntries(columns.map(pinOf));
  return { config, doubts: conventions.doubts, sheet };
}

interface Trial {
  inferred: InferredSchema;
  limit: RejectLimit;
}

/** Reads the whole file, and throws if a run would fail it. */
async function tryReading(input: Input, options: ReadOptions, notify: Notify): Promise<Trial> {
  const readContext = newReadContext({ id: "draft", source: { type: "file", ...options } }, input.name, {}, notify);
  const limit = new RejectLimit(undefined);
  for await (const { count, rejects } of readRecords(input, readContext)) limit.add(count, rejects);
  limit.end();
  return { inferred: readContext.inferred, limit };
}

/** Another delimiter is an alternative if it, too, splits every row into the header's columns. */
async function delimiterDoubts(input: Input, options: ReadOptions, found: InferredSchema): Promise<Doubt[]> {
  const doubts: Doubt[] = [];
  for (const delimiter of otherDelimiters(found)) {
    let hasNotice = false;
    const notify = ({ code }: Notice): void => void (hasNotice ||= code.startsWith("CSV_"));
    const trial = await tryReading(input, { ...options, csv: { delimiter } }, notify).catch(() => undefined);
    if (!trial || hasNotice || trial.limit.rejected > 0 || (trial.inferred.columns?.length ?? 0) < 2) continue;
    const reason = `${input.name}: The rows are split at ${quote(found.delimiter ?? "")}, but ${quote(delimiter)} splits them evenly too.`;
    doubts.push({ key: "source.csv.delimiter", reason, alternatives: [delimiter] });
  }
  return doubts;
}

/** For a file that is drafted as `other`: a spreadsheet that cannot be read was hardly meant to be stored whole. */
export async function spreadsheetDoubts(input: Input, notify: Notify): Promise<Doubt[]> {
  if (!SPREADSHEET.test(input.name)) return [];
  try {
    await tryReading(input, { format: "excel" }, () => undefined);
    return [];
  } catch (error) {
    const { code, message, hint } = toProblem(error, input.name);
    const reason = `${message}. ${hint} The draft stores it as it is, with no records.`;
    notify({ code, message: reason, source: input.name });
    return [{ key: "source.format", reason, alternatives: ["excel"] }];
  }
}

function doubtsOfError(error: unknown, input: Input): Doubt[] {
  return error instanceof HarvesterError ? doubtsIn(`${error.message}. ${error.hint}`, input.name) : [];
}

/** Tells of an error that a setting would end, and gives its doubts. */
function stopOf(error: unknown, input: Input, notify: Notify): Doubt[] {
  const { code, message, hint } = toProblem(error, input.name);
  const warning = `Until this is settled, a run fails the file with ${code}.`;
  notify({ code, message: `${message}. ${hint} ${warning}`, source: input.name });
  return doubtsOfError(error, input).map((doubt) => ({ ...doubt, reason: `${doubt.reason} ${warning}` }));
}
