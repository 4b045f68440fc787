import { isAscii } from "node:buffer";
import { sampleFrom, SEARCHED_BYTES } from "../lib/code-page.js";
import { type Content, headOf } from "./content.js";

/** The sample from which a file's encoding is detected. The bytes before `start` are taken to be ASCII. */
export async function sampleOf(content: Content, start = 0): Promise<Buffer> {
  const { bytes, complete } = await headOf(afterLeadingAscii(content, start), SEARCHED_BYTES);
  return sampleFrom(content.head.bytes, bytes, complete);
}

async function* afterLeadingAscii(content: Content, start: number): AsyncGenerator<Buffer> {
  let hasBegun = false;
  for await (const chunk of content.chunks(start)) {
    hasBegun ||= !isAscii(chunk);
    if (hasBegun) yield chunk;
  }
}
