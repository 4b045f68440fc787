import { openContent } from "./content.js";
import { readCsv } from "./csv/read-csv.js";
import { identify, wrongFormat } from "./identify.js";
import { isJsonLines } from "./json/lines.js";
import { readJson } from "./json/read-json.js";
import { viaLocalCopy } from "./local-input.js";
import { withPartitionColumns } from "./partition-columns.js";
import type { Dataset } from "./partitions.js";
import type { Block, Input, Reading } from "./reading.js";
import { learnEncoding } from "./text.js";

/** Checks that the input is of the declared format, and turns it into records. `dataset` is the files that it came with. */
export function readRecords(input: Input, reading: Reading, dataset?: Dataset): AsyncGenerator<Block> {
  return withPartitionColumns(input.name, readFormat(input, reading), reading, dataset);
}

async function* readFormat(input: Input, reading: Reading): AsyncGenerator<Block> {
  const { format, encoding } = reading.options;
  const content = await openContent(input);
  const identity = await identify(content, encoding, reading.notify, reading.learned.encoding);
  const { text } = identity;
  // JSON Lines may open with a broken line.
  const isJson =
    format === "json" &&
    identity.format === "csv" &&
    /^\s*\{"/m.test(text!.head.bytes.toString()) &&
    isJsonLines(text!.head, input.name);
  if (identity.format !== format && !isJson) throw wrongFormat(format, identity);

  if (format === "csv") yield* readCsv(text!, reading);
  if (format === "json") yield* readJson(text!, input.name, reading);
  // These two load large libraries, so they are loaded on demand.
  if (format === "xml") yield* (await import("./xml/read-xml.js")).readXml(text!, reading);
  if (format === "parquet") {
    const { readParquet } = await import("./parquet/read-parquet.js");
    yield* content.gzipped ? viaLocalCopy(content, (copy) => readParquet(copy, reading)) : readParquet(input, reading);
  }
  if (text) learnEncoding(text, reading);
}
