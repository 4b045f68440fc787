import type { CsvDialect } from "../../schema/stored/inferred-schema.js";
import { type Block, type ReadContext, StartOver } from "../read-context.js";
import type { Text } from "../text.js";
import { findLayout } from "./find-layout.js";
import type { Findings } from "./findings.js";
import { type CsvBookmark, CsvPass, startOf } from "./pass.js";
import { notePassedOver, reportNotes, type RowNotes } from "./row-notes.js";
import { Table } from "./table.js";

/** Finds the table in a text's head. `findings` has only the lines above its rows. */
export async function openTable(
  text: Text,
  readContext: ReadContext,
  dialect?: CsvDialect,
): Promise<{ table: Table; findings: Findings }> {
  const notes: RowNotes = [];
  const layout = await findLayout(text, readContext, (line, raw) => notePassedOver(notes, line, raw), dialect);
  const table = new Table(layout, readContext);
  return { table, findings: table.noFindings(notes) };
}

/**
 * Writes records under the types that the rows so far show, while it surveys the rest. Nearly always those types hold,
 * and one pass is enough. If a later value changes what was written, a second pass starts over under the final types.
 * `dialect` is given for text that Harvester has written itself.
 */
export async function* readCsv(text: Text, readContext: ReadContext, dialect?: CsvDialect): AsyncGenerator<Block> {
  const { table, findings: above } = await openTable(text, readContext, dialect);
  const start = startOf(table.layout);
  let bookmark = (readContext.bookmark as CsvBookmark | undefined) ?? { ...start, findings: above, complete: false };

  if (!bookmark.complete) {
    const pass = new CsvPass(table, readContext, bookmark);
    let hasYielded = readContext.bookmark !== undefined;
    for await (const block of pass.blocks(text)) {
      pass.isSpoilt ||= readContext.doubtsTypes === true;
      if (!readContext.mayStartOver || pass.isSpoilt) continue;
      hasYielded = true;
      yield block;
    }
    const { findings, padded } = pass.progress;
    const output = table.output(findings);
    pass.changeOutput(output);
    if (readContext.mayStartOver && !pass.isSpoilt) {
      table.conclude(findings);
      return reportNotes(padded, readContext.notify);
    }
    bookmark = { ...start, findings, complete: true, output };
    if (hasYielded) throw new StartOver(bookmark);
  }
  table.conclude(bookmark.findings);
  const pass = new CsvPass(table, readContext, bookmark);
  yield* pass.blocks(text);
  reportNotes(pass.progress.padded, readContext.notify);
}
