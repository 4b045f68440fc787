import { formatPath, pathKeys } from "../../schema/path.js";
import { HarvesterError } from "../../schema/problem.js";
import { quote, quoteAll } from "../../schema/words.js";
import { type Block, BlockBuilder, type Reading } from "../reading.js";
import type { Text } from "../text.js";
import { xmlPass } from "./pass.js";
import { matchesStep, Shape } from "./shapes.js";

/** The first pass finds each element's shape from the whole file; the second writes the records. */
export async function* readXml(text: Text, reading: Reading): AsyncGenerator<Block> {
  const { records_path } = reading.options;
  const path = records_path === undefined ? [] : pathKeys(records_path);
  const top = new Shape("");
  top.inherit(reading.learned.elements);
  reading.passes = text.head.complete ? 1 : 2;

  await surveyXml(text, top, path);
  checkPath(top, path);
  declareShapes(top, path, reading);
  reportDrift(top, path, reading);
  reading.learned = { elements: top.lessons() };

  const block = new BlockBuilder();
  let records = 0;
  const onRecord = (json: string, line: number): void => {
    const position = { line, record: ++records };
    block.add(json, () => ({ position, raw: json }));
  };
  for await (const _slice of xmlPass(text, { top, path, onRecord })) if (block.isFull) yield block.take();
  yield block.take();
}

export async function surveyXml(text: Text, top: Shape, path: string[]): Promise<void> {
  for (const pass = xmlPass(text, { top, path }); !(await pass.next()).done;);
}

function follow(from: Shape[], path: string[]): Shape[] {
  const step = (shapes: Shape[], name: string): Shape[] =>
    shapes.flatMap((shape) => [...shape.children.values()].filter((child) => matchesStep(child.name, name)));
  return path.reduce(step, from);
}

function checkPath(top: Shape, path: string[]): void {
  const present = (shapes: Shape[]): Shape[] => shapes.filter((shape) => shape.count > 0);
  for (const [depth, step] of path.entries()) {
    const parents = follow([top], path.slice(0, depth));
    const matches = follow(parents, [step]);
    if (present(matches).length > 0) continue;
    const others = present(parents.flatMap((parent) => [...parent.children.values()]));
    // An empty list, or one that held records in an earlier file, is a feed with nothing new.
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

function declareShapes(top: Shape, path: string[], { options, notify }: Reading): void {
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

function reportDrift(top: Shape, path: string[], { learned, notify }: Reading): void {
  if (!learned.elements) return;
  const added: string[] = [];
  for (const record of follow([top], path)) {
    for (const [steps, shape] of record.descendants()) {
      const name = formatPath(steps);
      if (!shape.inherited) added.push(name);
      for (const trait of ["array", "object"] as const) {
        if (!shape[trait] || shape.inherited?.[trait] !== false) continue;
        const advice = `To have it so from the start, add it to xml.${trait}s`;
        notify("DRIFT_SHAPE", `${quote(name)} is now an ${trait}, and was not in earlier files. ${advice}.`);
      }
    }
  }
  if (added.length > 0) notify("DRIFT_NEW_COLUMN", `Elements that earlier files lacked: ${quoteAll(added)}.`);
}
