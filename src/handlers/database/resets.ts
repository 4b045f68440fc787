import type { Problem } from "../../lib/problem.js";
import type { Notice } from "../../schema/stored/receipt.js";
import type { RowPosition, Table, Top } from "./table.js";

interface Look {
  top?: Top;
  /** The highest cursor has fallen as after a reset, so this poll reads no rows. */
  hasFallen?: boolean;
  problem?: Problem;
  notice?: Notice;
}

/**
 * Reads the table's highest cursor and compares it with the last poll's, to detect a table that was reset or restored.
 */
export async function lookAtTop(table: Table, cursor: string, floor?: RowPosition, before?: Top): Promise<Look> {
  const { top, isBelowFloor, isLower, isRewritten } = await table.top(floor, before);
  if (!top) return {};
  const read = before?.cursor ?? floor?.[0];
  if (isBelowFloor || (isLower && isRewritten)) {
    const message = `its highest ${cursor} is ${top.cursor}, and rows up to ${read} have been read, so new ones would be missed`;
    const hint = "If the table was emptied or restored, run `harvester rebuild`.";
    return { hasFallen: true, problem: { code: "CURSOR_FELL", message, hint } };
  }
  const isSame = !isRewritten && top.cursor === before?.cursor;
  if (!table.facts.isView) top.witness = isSame ? before.witness : await table.witnessAt(top.cursor);
  if (isRewritten && (await table.hasOtherRowsAt(before!))) {
    const message = `it was rewritten, and has another row at ${cursor} ${read} than the one that was read, so new rows up to there would be missed`;
    const hint =
      "If it was emptied and filled anew, run `harvester rebuild`. If only that row or the columns changed, nothing is missing.";
    return { top, problem: { code: "TABLE_REWRITTEN", message, hint } };
  }
  const message = `The highest ${cursor} was ${read} and is now ${top.cursor}. That is right if rows were deleted. If the table was reset, run \`harvester rebuild\`.`;
  return { top, notice: isLower ? { code: "CURSOR_LOWER", message } : undefined };
}
