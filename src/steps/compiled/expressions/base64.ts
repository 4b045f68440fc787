import { isUtf8 } from "node:buffer";

// JSONata's own functions take each character for one byte, which damages any text that is not ASCII.

export function toBase64(text: string): string {
  return Buffer.from(text).toString("base64");
}

/** Undefined if the bytes are not UTF-8. */
export function fromBase64(encoded: string): string | undefined {
  const bytes = Buffer.from(encoded, "base64");
  return isUtf8(bytes) ? bytes.toString() : undefined;
}
