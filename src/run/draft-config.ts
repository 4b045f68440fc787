import type { Static } from "@sinclair/typebox";
import { type JSONPath, visit } from "jsonc-parser";
import { openContent } from "../formats/content.js";
import { identify } from "../formats/identify.js";
import { isJsonLines } from "../formats/json/lines.js";
import { readRecords } from "../formats/read.js";
import type { Input } from "../formats/reading.js";
import type { Text } from "../formats/text.js";
import { surveyXml } from "../formats/xml/read-xml.js";
import { Shape } from "../formats/xml/shapes.js";
import type { Config } from "../schema/config.js";
import type { ColumnOptions, FileSource, ReadOptions } from "../schema/file-source.js";
import type { LearnedColumn } from "../schema/learned.js";
import { formatPath } from "../schema/path.js";
import { pipelineIdFrom } from "../schema/pipeline-id.js";
import { HarvesterError, StoreError } from "../schema/problem.js";
import type { Notice } from "../schema/receipt.js";
import { newReading } from "./new-reading.js";
import { RejectLimit } from "./reject-limit.js";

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
  encoding?: string,
): Promise<ReadOptions> {
  const { format, text } = await identify(await openContent(input), encoding, () => undefined);
  const path =
    format === "json" ? findJsonRecords(text!, input.name) : format === "xml" ? await findXmlRecords(text!) : [];
  if (path.length === 0) return { format };
  const advice = "If the document is one record, remove source.records_path";
  notify({
    code: "RECORDS_PATH_GUESSED",
    message: `${input.name}: The records are taken from ${formatPath(path)}, and all else is left out. ${advice}.`,
    source: input.name,
  });
  return { format, records_path: formatPath(path) };
}

/** A config for a sample file. The file is read through with it, so that it is known to work. */
export async function draftConfig(input: Input, onNotice: (notice: Notice) => void): Promise<Config> {
  const source: Static<typeof FileSource> = { type: "file", ...(await guessReading(input, onNotice)) };
  const config = { id: pipelineIdFrom(input.name), source };
  if (source.format === "other") return config;
  const reading = newReading(config, input.name, {}, onNotice);
  const limit = new RejectLimit(undefined);
  for await (const { count, rejects } of readRecords(input, reading)) limit.add(count, rejects);
  limit.end();
  if (source.format === "csv") source.columns = Object.fromEntries((reading.learned.columns ?? []).map(pinOf));
  return config;
}

/** Strict, so that a pin from one sample never changes a later value. A type that the sample left open gets no pin. */
function pinOf({ name, type }: LearnedColumn): [string, ColumnOptions] {
  return [
    /^"|\[\]$/.test(name) ? formatPath([name]) : name,
    { type: PINS[type ?? ""], strict: type === "number" || type === "boolean" || undefined },
  ];
}

/** The longest list of objects or arrays that is in no other list. */
export function findJsonRecords(
  { head }: Text,
  name: string,
  mayBe: (path: string[]) => boolean = () => true,
): string[] {
  if (isJsonLines(head, name)) return [];
  const counts = new Map<string, number>();
  let openLists = 0;
  const count = (pathOf: () => JSONPath): void => {
    const path = openLists === 1 ? pathOf() : [];
    if (typeof path.pop() !== "number" || !mayBe(path as string[])) return;
    const list = JSON.stringify(path);
    counts.set(list, (counts.get(list) ?? 0) + 1);
  };
  // This parser reads on through the cut end of the sample.
  visit(head.bytes.toString(), {
    onObjectBegin: (_offset, _length, _line, _column, pathOf) => count(pathOf),
    onArrayBegin(_offset, _length, _line, _column, pathOf) {
      count(pathOf);
      openLists++;
    },
    onArrayEnd: () => void openLists--,
  });
  return JSON.parse([...counts].sort((a, b) => b[1] - a[1])[0]?.[0] ?? "[]") as string[];
}

/** The most frequent element that repeats, and is in no other that does. */
export async function findXmlRecords(text: Text): Promise<string[]> {
  const top = new Shape("");
  // No element has this name, so nothing counts as a record that could be too large.
  await surveyXml(text, { top, path: [" "] }).catch((error: unknown) => {
    // The text may be only the start of a file. Whoever reads its records meets any real fault.
    if (error instanceof StoreError || !(error instanceof HarvesterError)) throw error;
  });
  const outermost = (shape: Shape, path: string[]): { path: string[]; shape: Shape }[] =>
    shape.array
      ? [{ path, shape }]
      : [...shape.children.values()].flatMap((child) => outermost(child, [...path, child.name]));
  const lists = outermost(top, []).filter(({ path, shape }) => shape.object || path.length === 2);
  return (
    lists.sort((a, b) => Number(b.shape.object) - Number(a.shape.object) || b.shape.count - a.shape.count)[0]?.path ??
    []
  );
}
