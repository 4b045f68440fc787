import { asList } from "../../schema/config/building-blocks.js";
import type { ColumnOptions } from "../../schema/sources/read-options.js";
import { textOf } from "../json/tree.js";
import { type CellWriter, cellWriter, pinnedPlan } from "./cells.js";

/** Converts a leaf of JSON, given as it is written, to a pinned type. */
export function leafWriter(options: ColumnOptions): CellWriter {
  const plan = pinnedPlan(options) ?? { type: "string", pinned: true, strip: asList(options.strip) };
  // In JSON and XML the decimal mark is a point, so a comma is never taken for a thousands mark.
  const write = cellWriter({ ...plan, decimal: ".", thousands: "" });
  return (leaf) => {
    const keepsLeaf =
      leaf === '""' ? plan.type === "string" : !leaf.startsWith('"') && !options.type && !options.format;
    return keepsLeaf ? leaf : write(textOf(leaf));
  };
}
