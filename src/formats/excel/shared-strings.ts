import { decodeXML } from "entities";
import { LIMITS, MIB } from "../../lib/limits.js";
import { growTo } from "../kernel.js";
import type { ArchiveEntry } from "../zip/archive.js";
import { tooLarge } from "./errors.js";
import { PAGES_AT, STRINGS_A_PAGE, STRINGS_AT } from "./kernel-layout.js";
import { PartParser, slicesOf } from "./part-parser.js";
import { textCell } from "./text-cell.js";

const STRING_END = "</si>";
/** A string in one piece, with nothing that XML forbids or changes. saxes is spared these. */
const PLAIN_STRING =
  // eslint-disable-next-line no-control-regex
  /<si><t(?: xml:space="preserve")?>([^<>\0-\x08\x0b-\x1f\ufffe\uffff]*)<\/t><\/si>/y;
const OTHER_REFERENCE = /&(?!(?:amp|lt|gt|quot|apos);)/;
const ADDRESS_BYTES = 4;
/** The kernel copies 16 bytes at a time. */
const OVERREAD_BYTES = 16;

/** The texts that cells refer to by number, as CSV cells. They are kept as bytes, in the memory of the workbook's kernel. */
export class SharedStrings {
  count = 0;
  private pending: string[] = [];
  private size = 0;
  private end = STRINGS_AT;
  private bytes = Buffer.alloc(0);

  private constructor(private readonly memory: WebAssembly.Memory) {}

  static async read(part: ArchiveEntry | undefined, memory: WebAssembly.Memory): Promise<SharedStrings> {
    const strings = new SharedStrings(memory);
    if (!part) return strings;
    let text = "";
    let isInText = false;
    let hasClosedString = false;
    const parser = new PartParser(part.path, {
      open(name) {
        isInText = name === "t";
        hasClosedString = false;
      },
      text(piece) {
        if (isInText) text += piece;
        if (text.length > LIMITS.recordBytes)
          throw tooLarge(`it has a text larger than the limit of ${LIMITS.recordBytes / MIB} MiB`);
      },
      close(name) {
        isInText = false;
        hasClosedString = name === "si";
        if (!hasClosedString) return;
        strings.add(textCell(text));
        text = "";
      },
    });
    for await (const slice of slicesOf(part)) {
      const xml = slice.toString();
      for (let at = 0; at < xml.length;) {
        if (hasClosedString && parser.isAfterTag) at = strings.addPlain(xml, at);
        const stringEnd = xml.indexOf(STRING_END, at);
        const end = stringEnd < 0 ? xml.length : stringEnd + STRING_END.length;
        parser.write(xml.slice(at, end));
        at = end;
      }
    }
    parser.end();
    strings.closePage();
    return strings;
  }

  get(index: number): string | undefined {
    if (!Number.isInteger(index) || index < 0 || index >= this.count) return undefined;
    const { bytes } = this;
    const page = bytes.readUInt32LE(PAGES_AT + ADDRESS_BYTES * Math.floor(index / STRINGS_A_PAGE));
    const at = page + ADDRESS_BYTES * (index % STRINGS_A_PAGE);
    return bytes.toString("utf8", bytes.readUInt32LE(at), bytes.readUInt32LE(at + ADDRESS_BYTES));
  }

  /** Adds the plain strings from `start` on, and returns where they end. */
  private addPlain(xml: string, start: number): number {
    let at = start;
    for (;;) {
      PLAIN_STRING.lastIndex = at;
      const text = PLAIN_STRING.exec(xml)?.[1];
      if (text === undefined) return at;
      const hasReference = text.includes("&");
      if (hasReference && OTHER_REFERENCE.test(text)) return at;
      at = PLAIN_STRING.lastIndex;
      this.add(textCell(hasReference ? decodeXML(text) : text));
    }
  }

  private add(cell: string): void {
    this.size += Buffer.byteLength(cell) + ADDRESS_BYTES;
    if (this.size > LIMITS.sharedStringBytes)
      throw tooLarge(`its shared strings are larger than the limit of ${LIMITS.sharedStringBytes / MIB} MiB`);
    if (this.pending.push(cell) === STRINGS_A_PAGE) this.closePage();
  }

  private closePage(): void {
    const { pending, end: page } = this;
    const pageIndex = this.count / STRINGS_A_PAGE;
    growTo(this.memory, STRINGS_AT + this.size + ADDRESS_BYTES * (pageIndex + 1) + OVERREAD_BYTES);
    const bytes = Buffer.from(this.memory.buffer);
    bytes.writeUInt32LE(page, PAGES_AT + ADDRESS_BYTES * pageIndex);
    let end = page + ADDRESS_BYTES * (pending.length + 1);
    bytes.writeUInt32LE(end, page);
    for (const [index, cell] of pending.entries()) {
      end += bytes.write(cell, end);
      bytes.writeUInt32LE(end, page + ADDRESS_BYTES * (index + 1));
    }
    this.bytes = bytes;
    this.end = end;
    this.count += pending.length;
    this.pending = [];
  }
}
