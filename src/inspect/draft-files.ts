import { posix } from "node:path";
import type { Context } from "../clients/session/context.js";
import { openContent } from "../formats/content.js";
import { identify } from "../formats/identify.js";
import type { Input } from "../formats/read-context.js";
import { givenFiles } from "../handlers/given-files.js";
import { isSourceFile } from "../handlers/handler.js";
import { WESTERN } from "../lib/code-page.js";
import { codeOf, HarvesterError, type Problem, toProblem } from "../lib/problem.js";
import { plural, quoteAll } from "../lib/words.js";
import type { Config } from "../schema/config/config.js";
import { pipelineIdFrom } from "../schema/config/pipeline-id.js";
import type { Format } from "../schema/sources/read-options.js";
import { draftConfig, type FileDraft, guessReading, spreadsheetDoubts } from "./draft-config.js";
import { agreed, mergeDrafts } from "./draft/merge.js";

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
export async function draftFilesConfig(name: string, files: Input[], context: Context): Promise<FileDraft> {
  const id = pipelineIdFrom(name);
  const quiet: Context = { ...context, notify: () => undefined };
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
  const [format, ...otherFormats] = byCommonness([...formats.values()]);
  const names = [...formats.keys()];
  const namesIn = (wanted: Format | undefined): string[] => names.filter((one) => formats.get(one) === wanted);
  const namesBesides = (wanted: Format | undefined): string[] => names.filter((one) => formats.get(one) !== wanted);
  /** The format `other` keeps every file. */
  const sourceFor = (one: Format): FileDraft["config"]["source"] => ({
    type: "file",
    format: one,
    exclude: one === "other" ? undefined : globsFor(namesBesides(one), namesIn(one)),
  });
  // A README beside the data leaves no doubt about what is meant.
  const rivals = otherFormats.filter((one) => !namesIn(one).every(isProse));
  async function formatDoubts(choice: string): Promise<FileDraft["doubts"]> {
    if (rivals.length === 0) return [];
    const alternatives = rivals.map(sourceFor);
    const byFirstFile = new Map(alternatives.map((source) => [namesIn(source.format)[0], source]));
    await eachFile(quiet, async (input) => {
      const source = byFirstFile.get(input.name);
      if (source && source.format !== "other")
        source.records_path = (await guessReading(input, quiet.notify)).options.records_path;
    });
    const reason = `The files have several formats, and a pipeline reads one. ${choice} Each of the other formats has its source below this one.`;
    return [{ key: "source", reason, alternatives }];
  }
  if (format === "other") {
    const doubts = await formatDoubts("The draft stores all as they are.");
    const documents = new Set(namesIn(format).slice(0, SAMPLE_FILES));
    await eachFile(quiet, async (input) => {
      if (documents.has(input.name)) doubts.push(...(await spreadsheetDoubts(input, context.notify)));
    });
    return { config: { id, source: sourceFor(format) }, doubts };
  }

  const sampled = new Set(namesIn(format).slice(0, SAMPLE_FILES));
  const drafts: FileDraft[] = [];
  await eachFile(quiet, async (input) => {
    if (sampled.has(input.name)) drafts.push(await draftConfig(input, context.notify));
  });
  if (drafts.length === 0) throw nothingRead([...problems.values()]);
  for (const { code, message, hint, source } of problems.values())
    context.notify({ code, message: `${message}. ${hint}`, source });

  const { source, doubts } = mergeDrafts(drafts);
  const explode = agreed(
    drafts.map(({ config }) => (config.source.records_path === source.records_path ? config.explode : undefined)),
  );
  const others = namesBesides(format);
  if (others.length === 0) return { config: { id, source, explode }, doubts };
  const message = `The draft is for the ${format} files. source.exclude leaves out ${plural(others.length, "other file")}: ${quoteAll(others, 10)}.`;
  context.notify({ code: "FORMATS_MIXED", message });
  return {
    config: { id, source: { ...source, ...sourceFor(format!) }, explode },
    doubts: [...(await formatDoubts(`The draft is for the ${format} files.`)), ...doubts],
  };
}

function isProse(name: string): boolean {
  return PROSE.test(posix.basename(name));
}

async function formatOf(input: Input): Promise<Format> {
  if (isProse(input.name)) return "other";
  const content = await openContent(input);
  const formatIn = async (encoding?: string): Promise<Format> =>
    (await identify(content, encoding, () => undefined)).format;
  try {
    return await formatIn();
  } catch (error) {
    // The format is the same in each of the code pages that the file may be in.
    if (codeOf(error) === "ENCODING_AMBIGUOUS") return formatIn(WESTERN);
    throw error;
  }
}

function byCommonness(formats: Format[]): Format[] {
  const scoreOf = (format: Format): number =>
    formats.filter((one) => one === format).length * (format === "other" ? 1 : WEIGHT_OF_DATA);
  return [...new Set(formats)].sort((a, b) => scoreOf(b) - scoreOf(a));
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

function nothingRead([problem]: Problem[]): HarvesterError {
  if (problem) return new HarvesterError(problem.code, problem.message, problem.hint);
  return new HarvesterError("NO_FILES", "There is no file with data", "Check the path.");
}
