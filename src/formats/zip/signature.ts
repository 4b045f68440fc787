import { buffer } from "node:stream/consumers";
import type { Input } from "../read-context.js";

/** An archive's first entry, an empty archive's end, and the first part of a split archive. */
const SIGNATURES = ["504b0304", "504b0506", "504b0708"];
const SIGNATURE_BYTES = 4;

/** Whether the input starts as a ZIP does. So does a workbook. */
export async function isZip(input: Input): Promise<boolean> {
  if (input.size < SIGNATURE_BYTES) return false;
  return SIGNATURES.includes((await buffer(input.bytes(0, SIGNATURE_BYTES))).toString("hex"));
}
