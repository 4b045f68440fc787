import { isUtf8 } from "node:buffer";
import { MIB } from "../../lib/limits.js";
import type { InferredElement } from "../../schema/stored/inferred-schema.js";
import { splitLines } from "../ascii.js";
import { xmlKernel, type XmlSetup } from "./kernel.js";
import { NilReader } from "./nil.js";
import { ShapeTable } from "./shape-table.js";
import { Shape } from "./shapes.js";
import { looksLikeXml } from "./sniff.js";

const DECLARATION = String.raw`<\?xml version=("|')1\.0\1(?: encoding=\1(?:UTF|utf)-8\1)?(?: standalone=\1(?:yes|no)\1)? ?\?>`;
/** What usually stands before the root element of a message. `identify` takes the root `html` for a web page. */
const PLAIN_PROLOG = new RegExp(String.raw`^(?:${DECLARATION})?[ \t\r\n]{0,16}(?=<(?![Hh][Tt][Mm][Ll]))`);
const PROLOG_BYTES = 96;
/** As much as `identify` looks at. */
const SNIFF_BYTES = 8192;
/** The kernel checks no limit, so a document must be far smaller than a record may be. */
const MAX_BYTES = MIB;
const XSI_PREFIXES = new NilReader().xsiPrefixes();

/** Converts many small documents, such as messages, with the kernel alone. */
export class KnownDocuments {
  private readonly setup: XmlSetup;

  constructor(elements: InferredElement[] | undefined, path: string[]) {
    const top = new Shape("");
    top.adopt(elements);
    this.setup = new ShapeTable(top, path).setup;
  }

  /**
   * The records of a document that is plain UTF-8, has records, and changes no shape. They are valid until the kernel's
   * next call. Any other document is left to saxes.
   */
  recordsOf(document: Buffer): Buffer[] | undefined {
    const prolog = PLAIN_PROLOG.exec(document.toString("latin1", 0, PROLOG_BYTES))?.[0];
    if (prolog === undefined || document.length > MAX_BYTES || !isUtf8(document)) return undefined;
    if (!looksLikeXml(document.subarray(0, SNIFF_BYTES))) return undefined;
    const lines = xmlKernel().convertRoot(this.setup, document, prolog.length, XSI_PREFIXES);
    return lines && lines.length > 0 ? splitLines(lines) : undefined;
  }
}
