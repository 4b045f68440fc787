import { buffer } from "node:stream/consumers";
import type { Input } from "../read-context.js";

const FIRST_ENTRY = "504b0304";
const END_RECORD = "504b0506";
const SPLIT_ARCHIVE = "504b0708";
const STARTS = [FIRST_ENTRY, END_RECORD, SPLIT_ARCHIVE];
const SIGNATURE_BYTES = 4;

/** The record that ends an archive, without its comment. An empty archive has nothing else. */
export const END_BYTES = 22;
export const END_SIGNATURE = Buffer.from(END_RECORD, "hex");
export const ZIP_NAME = /\.zip$/i;

/** Whether the input starts as a ZIP does. So does a workbook. The last part of a split archive only ends as one. */
export async function isZip(input: Input): Promise<boolean> {
  if (STARTS.includes(await signatureAt(0, input))) return true;
  return ZIP_NAME.test(input.name) && (await signatureAt(input.size - END_BYTES, input)) === END_RECORD;
}

export function startsAsZip(head: Buffer): boolean {
  return STARTS.includes(head.toString("hex", 0, SIGNATURE_BYTES));
}

/** Whether the input starts as the first part of a split archive does. */
export async function isSplit(input: Input): Promise<boolean> {
  return (await signatureAt(0, input)) === SPLIT_ARCHIVE;
}

async function signatureAt(start: number, input: Input): Promise<string> {
  const end = start + SIGNATURE_BYTES;
  return start < 0 || end > input.size ? "" : (await buffer(input.bytes(start, end))).toString("hex");
}
