import { linesOf } from "../../src/formats/ascii.js";
import { type JsonObject, parseTree } from "../../src/formats/json/tree.js";
import { localInput } from "../../src/formats/local-input.js";
import { readRecords } from "../../src/formats/read.js";
import { newReadContext } from "../../src/run/new-read-context.js";
import type { ReadOptions } from "../../src/schema/sources/read-options.js";
import type { Notice } from "../../src/schema/stored/receipt.js";
import type { Reject } from "../../src/schema/stored/reject.js";

export interface Result {
  records: JsonObject[];
  rejects: Reject[];
  notices: Notice[];
}

/** A check throws if the file is misread. It may return a remark. */
export type Checks = Generator<[name: string, check: () => Promise<string | void>]>;

export async function readFile(path: string, options: ReadOptions): Promise<Result> {
  const result: Result = { records: [], rejects: [], notices: [] };
  const config = { id: "corpus", source: { type: "file" as const, ...options } };
  const readContext = newReadContext(config, path, {}, (notice) => result.notices.push(notice));
  for await (const { lines, rejects } of readRecords(await localInput(path), readContext)) {
    for (const line of linesOf(lines)) result.records.push(parseTree(line) as JsonObject);
    result.rejects.push(...rejects);
  }
  return result;
}
