import { posix } from "node:path";
import type { Static } from "@sinclair/typebox";
import type { Context } from "../clients/session/context.js";
import { openContent } from "../formats/content.js";
import { identify } from "../formats/identify.js";
import type { Input } from "../formats/read-context.js";
import { givenFiles } from "../handlers/given-files.js";
import { isSourceFile } from "../handlers/handler.js";
import { HarvesterError, type Problem, toProblem } from "../lib/problem.js";
import { plural, quoteAll } from "../lib/words.js";
import type { Config } from "../schema/config/config.js";
import { pipelineIdFrom } from "../schema/config/pipeline-id.js";
import type { ColumnOptions, Format } from "../schema/sources/read-options.js";
import type { FileSource } from "../schema/sources/uploads.js";
import { draftConfig } from "./draft-config.js";

type Source = Static<typeof FileSource>;

/** This many files are read whole. Of the others, only the format is looked at. */
const SAMPLE_FILES = 20;
/** Data often comes with a few documents that describe it, so it counts this many times as much as they do. */
const WEIGHT_OF_DATA = 3;
/** Any text passes for CSV. */
const PROSE = /^(read_?me|licen[cs]e|changelog)\b|\.md$/i;

/**
 * Drafts one config for a folder's files or a ZIP's members, in the format that most of them have. A file that cannot be
 * read is told of, and only fails the draft if no other can be read.
 */
export async function draftFilesConfig(name: string, files: Input[], context: Context): Promise<Config> {
  const id = pipelineIdFrom(name);
  const problems = new Map<string | undefined, Problem>();
  async function eachFile(context: Context, use: (input: Input) => Promise<void>): Promise<void> {
    const config: Config = { id, source: { type: "file", format: "csv" } };
    for await (const item of givenFiles(files)({ ...context, config, isHarvested: () => false, stored: new Map() })) {
      if ("error" in item) problems.set(item.error.source, item.error);
      if (isSourceFile(item))
        await use(item.input).catch((error) => problems.set(item.name, toProblem(error, item.name)));
    }
  }

  const formats = new Map<string, Format>();
  await eachFile(context, async (input) => void formats.set(input.name, await formatOf(input)));
  const format = commonestOf([...formats.values()]);
  if (format === "other") return { id, source: { type: "file", format } };
  const names = [...formats.keys()];
  const sampled = new Set(names.filter((one) => formats.get(one) === format).slice(0, SAMPLE_FILES));
  const drafts: Source[] = [];
  await eachFile({ ...context, notify: () => undefined }, async (input) => {
    if (sampled.has(input.name)) drafts.push((await draftConfig(input, context.notify)).source as Source);
  });
  if (drafts.length === 0) throw nothingRead([...problems.values()]);
  for (const { code, message, hint, source } of problems.values())
    context.notify({ code, message: `${message}. ${hint}`, source });

  const others = names.filter((one) => formats.get(one) !== format);
  if (others.length === 0) return { id, source: merged(drafts) };
  const message = `The draft is for the ${format} files. source.exclude leaves out ${plural(others.length, "other file")}: ${quoteAll(others, 10)}.`;
  context.notify({ code: "FORMATS_MIXED", message });
  const taken = names.filter((one) => formats.get(one) === format);
  return { id, source: { ...merged(drafts), exclude: globsFor(others, taken) } };
}

async function formatOf(input: Input): Promise<Format> {
  if (PROSE.test(posix.basename(input.name))) return "other";
  return (await identify(await openContent(input), undefined, () => undefined)).format;
}

function commonestOf(formats: Format[]): Format | undefined {
  const scoreOf = (format: Format): number =>
    formats.filter((one) => one === format).length * (format === "other" ? 1 : WEIGHT_OF_DATA);
  return [...new Set(formats)].sort((a, b) => scoreOf(b) - scoreOf(a))[0];
}

/** Names files by their extension, where no file that is taken has it. */
function globsFor(leftOut: string[], taken: string[]): string[] {
  const extensionOf = (name: string): string => posix.extname(name).toLowerCase();
  const inUse = new Set(["", ".zip", ...taken.map(extensionOf)]);
  const takenNames = new Set(taken.map((name) => posix.basename(name).toLowerCase()));
  function globFor(name: string): string {
    if (!inUse.has(extensionOf(name))) return `*${extensionOf(name)}`;
    return takenNames.has(posix.basename(name).toLowerCase()) ? `./${name}` : posix.basename(name);
  }
  return [...new Set(leftOut.map(globFor))];
}

/** The first file's draft, with only the pins and conventions that no other file contradicts. */
function merged(drafts: Source[]): Source {
  const [first] = drafts as [Source];
  if (drafts.length === 1 || !first.columns) return first;
  const pins = new Map<string, ColumnOptions[]>();
  for (const [name, pin] of drafts.flatMap(({ columns = {} }) => Object.entries(columns)))
    pins.set(name, [...(pins.get(name) ?? []), pin]);
  const columns = [...pins].map(([name, all]): [string, ColumnOptions] => {
    const type = agreed(all.map((pin) => pin.type));
    return [name, all.find((pin) => type !== undefined && pin.type === type) ?? {}];
  });
  const date_order = agreed(drafts.map(({ csv }) => csv?.date_order));
  const decimal = agreed(drafts.map(({ csv }) => csv?.decimal));
  const csv = (date_order ?? decimal) ? { date_order, decimal } : undefined;
  return { ...first, csv, columns: Object.fromEntries(columns) };
}

function agreed<T>(answers: (T | undefined)[]): T | undefined {
  const given = new Set(answers.filter((answer) => answer !== undefined));
  return given.size === 1 ? [...given][0] : undefined;
}

function nothingRead([problem]: Problem[]): HarvesterError {
  if (problem) return new HarvesterError(problem.code, problem.message, problem.hint);
  return new HarvesterError("NO_FILES", "There is no file with data", "Check the path.");
}
