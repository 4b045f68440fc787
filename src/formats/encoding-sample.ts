import { isAscii } from "node:buffer";
import { sampleFrom, SEARCHED_BYTES } from "../lib/code-page.js";
import { type Content, headOf } from "./content.js";

/** The sample from which a file's encoding is detected. */
export async function sampleOf(content: Content): Promise<Buffer> {
  const { bytes, complete } = await headOf(afterLeadingAscii(content), SEARCHED_BYTES);
  return sampleFrom(content.head.bytes, bytes, complete);
}

async function* afterLeadingAscii(content: Content): AsyncGenerator<Buffer> {
  let hasBegun = false;
  for await (const chunk of content.chunks()) {
    hasBegun ||= !isAscii(chunk);
    if (hasBegun) yield chunk;
  }
}
