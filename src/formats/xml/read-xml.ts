import { formatPath, pathKeys } from "../../lib/path.js";
import { HarvesterError } from "../../lib/problem.js";
import { plural, quote, quoteAll } from "../../lib/words.js";
import type { InferredElement } from "../../schema/stored/inferred-schema.js";
import { type Block, type Notify, type ReadContext, StartOver } from "../read-context.js";
import type { Text } from "../text.js";
import { elementIndexOf, type XmlPassOptions } from "./parser.js";
import { surveyXml, xmlPass } from "./pass.js";
import { follow, Shape } from "./shapes.js";

/**
 * Writes records with the element shapes inferred from the start of the file. If the rest of the file changes a shape,
 * a second pass starts over with the shapes of the whole file.
 */
export async function* readXml(text: Text, readContext: ReadContext): AsyncGenerator<Block> {
  if (readContext.bookmark === undefined && (!readContext.mayStartOver || text.head.complete)) {
    yield* writeRecords(text, await inferXml(text, readContext), readContext);
    return;
  }
  const { top, path, conclude } = shapesOf(readContext);
  if (readContext.bookmark !== undefined) {
    top.adopt(readContext.bookmark as InferredElement[]);
    yield* writeRecords(text, { top, path }, readContext);
    return conclude();
  }
  const sample: Text = { ...text, size: text.head.bytes.length, chunks: () => [text.head.bytes] };
  await surveyXml(sample, { top, path, isSample: true }, readContext.tuning);
  declareShapes(top, path, readContext, () => undefined);
  let assumed: string | undefined = top.outline();
  yield* writeRecords(text, { top, path, onLargeRecord: () => (assumed = undefined) }, readContext);
  declareShapes(top, path, readContext, () => undefined);
  if (top.outline() !== assumed) throw new StartOver(top.inferredElements());
  conclude();
}

/** Surveys a whole document, and stores the inferred element shapes in `readContext.inferred`. */
export async function inferXml(
  text: Text,
  readContext: ReadContext,
): Promise<{ top: Shape; path: string[]; records: number }> {
  const { top, path, conclude } = shapesOf(readContext);
  await surveyXml(text, { top, path }, readContext.tuning);
  conclude();
  const records = path.length === 0 ? 1 : follow([top], path).reduce((sum, { count }) => sum + count, 0);
  return { top, path, records };
}

export function recordsPathOf({ options }: ReadContext): string[] {
  return options.records_path === undefined ? [] : pathKeys(options.records_path);
}

function shapesOf(readContext: ReadContext): { top: Shape; path: string[]; conclude: () => void } {
  const path = recordsPathOf(readContext);
  const top = new Shape("");
  top.inherit(readContext.inferred.elements);
  const conclude = (): void => {
    checkPath(top, path);
    declareShapes(top, path, readContext, readContext.notify);
    reportDrift(top, path, readContext);
    readContext.inferred = { ...readContext.inferred, elements: top.inferredElements() };
  };
  return { top, path, conclude };
}

function writeRecords(text: Text, options: XmlPassOptions, readContext: ReadContext): AsyncGenerator<Block> {
  const steps = (): unknown[] | undefined => readContext.stepsForThreads?.(readContext);
  return xmlPass(text, options, readContext.tuning, { counter: readContext, steps });
}

function checkPath(top: Shape, path: string[]): void {
  const present = (shapes: Shape[]): Shape[] => shapes.filter((shape) => shape.count > 0);
  for (const [depth, step] of path.entries()) {
    const parents = follow([top], path.slice(0, depth));
    const matches = follow(parents, [step]);
    const count = matches.reduce((sum, shape) => sum + shape.count, 0);
    if (count > (elementIndexOf(step) ?? 0)) continue;
    if (count > 0) {
      const message = `${quote(formatPath(path.slice(0, depth + 1)))} is not there: that name has ${plural(count, "element")}, and the first is [0]`;
      throw new HarvesterError("RECORDS_PATH_NOT_FOUND", message, "Correct source.records_path.");
    }
    const others = present(parents.flatMap((parent) => [...parent.children.values()]));
    // No records is not an error if their parent element is empty, or if an earlier file had records at this path.
    if (depth > 0 && depth === path.length - 1 && (others.length === 0 || matches.length > 0)) return;
    const where = depth === 0 ? "the root element is not" : `${quote(formatPath(path.slice(0, depth)))} holds no`;
    const message = `${where} <${step}>; found: ${quoteAll(others.map(({ name }) => name)) || "nothing"}`;
    throw new HarvesterError(
      "RECORDS_PATH_NOT_FOUND",
      message,
      "Correct source.records_path. It starts at the root element.",
    );
  }
}

/**
 * XML cannot mark a list as empty. So a reply or message with no records is refused if it has elements that no earlier
 * one had: it is probably something else, such as an error.
 */
export function checkEmptyXml(before: InferredElement[] | undefined, after: InferredElement[] = []): void {
  if (!before) return;
  const added = after.filter(({ name }) => !before.some((known) => known.name === name));
  if (added.length > 0) {
    const message = `it has no records, and has ${quoteAll(added.map(({ name }) => name))}`;
    throw new HarvesterError(
      "RECORDS_PATH_NOT_FOUND",
      message,
      "If that is how the API says that there are none, set source.records_optional.",
    );
  }
  for (const { name, children } of after)
    checkEmptyXml(before.find((known) => known.name === name)!.children ?? [], children);
}

function declareShapes(top: Shape, path: string[], { options }: ReadContext, notify: Notify): void {
  for (const [setting, trait] of [
    ["arrays", "array"],
    ["objects", "object"],
  ] as const) {
    for (const declared of options.xml?.[setting] ?? []) {
      const shapes = follow([top, ...follow([top], path)], pathKeys(declared));
      if (shapes.length === 0)
        notify("XML_PATH_NOT_FOUND", `xml.${setting} names ${quote(declared)}, which is not in the file.`);
      for (const shape of shapes) shape[trait] = true;
    }
  }
}

function reportDrift(top: Shape, path: string[], { inferred, notify, explodes = [] }: ReadContext): void {
  if (!inferred.elements) return;
  const isExploded = (steps: string[]): boolean =>
    explodes.map(pathKeys).some((keys) => steps.every((step, depth) => step === keys[depth]));
  const added: string[] = [];
  for (const record of follow([top], path)) {
    for (const [steps, shape] of record.descendants()) {
      const name = formatPath(steps);
      if (!shape.inherited) added.push(name);
      for (const trait of ["array", "object"] as const) {
        if (!shape[trait] || shape.inherited?.[trait] !== false) continue;
        if (trait === "array" && isExploded(steps)) continue;
        const advice = `To have it so from the start, add it to xml.${trait}s`;
        notify("DRIFT_SHAPE", `${quote(name)} is now an ${trait}, and was not before. ${advice}.`);
      }
    }
  }
  if (added.length > 0) notify("DRIFT_NEW_COLUMN", `Elements that earlier data lacked: ${quoteAll(added)}.`);
}
