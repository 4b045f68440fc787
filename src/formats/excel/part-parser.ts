import { SaxesParser } from "saxes";
import { LIMITS, MIB } from "../../lib/limits.js";
import { codeOf } from "../../lib/problem.js";
import { quote } from "../../lib/words.js";
import { nestedTooDeep } from "../read-context.js";
import { utf8Checker } from "../text.js";
import type { ArchiveEntry } from "../zip/archive.js";
import { damaged, tooLarge } from "./errors.js";

export type Attributes = Record<string, string | undefined>;

/** Elements are named without their prefixes, so the transitional and the strict namespaces read alike. */
export interface PartHandler {
  open(name: string, attributes: Attributes): void;
  text?(text: string): void;
  close?(name: string): void;
}

/** Extensions, the alternatives to a `Fallback`, and the pronunciation of Japanese text. */
const IGNORED = new Set(["extLst", "Choice", "rPh"]);
const SLICE_BYTES = 256 * 1024;

/** Parses one XML part of a workbook. */
export class PartParser {
  private readonly saxes = new SaxesParser();
  private depth = 0;
  /** The depth of the ignored element that is open, if one is. */
  private ignoredDepth = Infinity;
  private written = 0;
  private lastTagEnd = 0;

  constructor(
    private readonly path: string,
    handler: PartHandler,
  ) {
    const { saxes } = this;
    const onText = (text: string): void => {
      if (this.depth < this.ignoredDepth) handler.text?.(text);
    };
    saxes.on("opentag", (tag) => {
      const name = localName(tag.name);
      this.lastTagEnd = saxes.position;
      if (++this.depth > LIMITS.nesting) throw nestedTooDeep(`in ${quote(path)}`);
      if (IGNORED.has(name)) this.ignoredDepth = Math.min(this.ignoredDepth, this.depth);
      if (this.depth < this.ignoredDepth) handler.open(name, tag.attributes);
    });
    saxes.on("closetag", (tag) => {
      this.lastTagEnd = saxes.position;
      if (this.depth < this.ignoredDepth) handler.close?.(localName(tag.name));
      if (this.depth-- === this.ignoredDepth) this.ignoredDepth = Infinity;
    });
    saxes.on("text", onText);
    saxes.on("cdata", onText);
    saxes.on("error", (error) => {
      throw damaged(`${quote(path)} is not well-formed XML: ${error.message.replace(/^[\d:]+ /, "")}`);
    });
  }

  /** Whether the text so far ends with a tag. */
  get isAfterTag(): boolean {
    return this.lastTagEnd === this.written;
  }

  write(text: string): void {
    this.saxes.write(text);
    this.written += text.length;
    if (this.written - this.lastTagEnd > LIMITS.recordBytes)
      throw tooLarge(`${quote(this.path)} has a value larger than the limit of ${LIMITS.recordBytes / MIB} MiB`);
  }

  end(): void {
    this.saxes.close();
  }
}

/** A part's UTF-8, in slices of whole characters that are small enough for the limits to be checked between them. */
export async function* slicesOf(part: ArchiveEntry): AsyncGenerator<Buffer> {
  const wholeCharacters = utf8Checker();
  try {
    for await (const chunk of part.chunks()) {
      for (let at = 0; at < chunk.length; at += SLICE_BYTES)
        yield wholeCharacters(chunk.subarray(at, at + SLICE_BYTES))[0]!;
    }
  } catch (error) {
    throw codeOf(error) === "ENCODING_INVALID" ? damaged(`${quote(part.path)} is not UTF-8`) : error;
  }
}

export async function parsePart(part: ArchiveEntry, handler: PartHandler): Promise<void> {
  const parser = new PartParser(part.path, handler);
  for await (const slice of slicesOf(part)) parser.write(slice.toString());
  parser.end();
}

/** For the parts that describe the workbook, whose content is held in memory. */
export function parseSmallPart(
  part: ArchiveEntry,
  open: PartHandler["open"],
  close?: PartHandler["close"],
): Promise<void> {
  if (part.size > LIMITS.workbookPartBytes)
    throw tooLarge(`${quote(part.path)} is larger than the limit of ${LIMITS.workbookPartBytes / MIB} MiB`);
  return parsePart(part, { open, close });
}

export function isTrue(attribute: string | undefined): boolean {
  return attribute === "1" || attribute === "true";
}

function localName(name: string): string {
  return name.slice(name.indexOf(":") + 1);
}
