import { LIMITS, MIB } from "../../lib/limits.js";
import type { ArchiveEntry } from "../zip/archive.js";
import { tooLarge } from "./errors.js";
import { parsePart } from "./part-parser.js";
import { textCell } from "./text-cell.js";

const STRINGS_A_PAGE = 1024;
/** What a string costs beside its bytes. */
const OFFSET_BYTES = Uint32Array.BYTES_PER_ELEMENT;

interface Page {
  bytes: Buffer;
  /** Where each string starts, and where the last ends. */
  offsets: Uint32Array;
}

/** The texts that cells refer to by number, as CSV cells. They are kept as bytes, which take less room than strings. */
export class SharedStrings {
  private readonly pages: Page[] = [];
  private pending: Buffer[] = [];
  private size = 0;

  static async read(part: ArchiveEntry | undefined): Promise<SharedStrings> {
    const strings = new SharedStrings();
    if (!part) return strings;
    let text = "";
    let isInText = false;
    await parsePart(part, {
      open(name) {
        isInText = name === "t";
      },
      text(piece) {
        if (isInText) text += piece;
        if (text.length > LIMITS.recordBytes)
          throw tooLarge(`it has a text larger than the limit of ${LIMITS.recordBytes / MIB} MiB`);
      },
      close(name) {
        isInText = false;
        if (name !== "si") return;
        strings.add(textCell(text));
        text = "";
      },
    });
    strings.closePage();
    return strings;
  }

  get(index: number): string | undefined {
    const page = this.pages[Math.floor(index / STRINGS_A_PAGE)];
    const at = index % STRINGS_A_PAGE;
    const end = page?.offsets[at + 1];
    return end === undefined ? undefined : page!.bytes.toString("utf8", page!.offsets[at], end);
  }

  private add(cell: string): void {
    const bytes = Buffer.from(cell);
    this.size += bytes.length + OFFSET_BYTES;
    if (this.size > LIMITS.sharedStringBytes)
      throw tooLarge(`its shared strings are larger than the limit of ${LIMITS.sharedStringBytes / MIB} MiB`);
    if (this.pending.push(bytes) === STRINGS_A_PAGE) this.closePage();
  }

  private closePage(): void {
    const offsets = new Uint32Array(this.pending.length + 1);
    this.pending.forEach(({ length }, index) => (offsets[index + 1] = offsets[index]! + length));
    // A page has memory of its own, since a slice of Node's pool would keep the whole slab alive.
    const bytes = Buffer.allocUnsafeSlow(offsets.at(-1)!);
    this.pending.forEach((string, index) => string.copy(bytes, offsets[index]));
    this.pages.push({ bytes, offsets });
    this.pending = [];
  }
}
