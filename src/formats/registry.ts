import { quote } from "../lib/words.js";
import type { Format } from "../schema/sources/read-options.js";
import type { InferredSchema } from "../schema/stored/inferred-schema.js";
import type { Content } from "./content.js";
import { checkEmptyCsv } from "./csv/empty-reply.js";
import { readCsv } from "./csv/read-csv.js";
import { isJsonLines } from "./json/lines.js";
import { readDocuments, readJson } from "./json/read-json.js";
import { viaLocalCopy } from "./local-input.js";
import type { Block, Input, ReadContext } from "./read-context.js";
import type { Text } from "./text.js";

/** The formats that hold records. A file of the format `other` is stored as it is. */
export type RecordFormat = Exclude<Format, "other">;

/** The text of a file or of a reply. */
export interface TextInput {
  text: Text;
  /** The file's name, and empty for a reply. */
  name: string;
  /** Set when the text has been parsed as one document, and so is not JSON Lines. */
  isOneDocument?: boolean;
}

interface FormatTraits {
  /** Whether `head`, the first bytes of some content, is of this format. A text format is given them in UTF-8. */
  sniff(head: Buffer): boolean;
  /** Describes content that starts with `head`, for error messages. */
  describe(head: Buffer): string;
  /** Whether all records of a file have the same keys. */
  isTable: boolean;
}

interface TextFormat extends FormatTraits {
  isText: true;
  read(input: TextInput, readContext: ReadContext): AsyncIterable<Block>;
  /** Whether a file that was sniffed as plain text is of this format after all. */
  acceptsPlainText?(input: TextInput): boolean;
  /**
   * Throws if a reply with no records is not a genuine empty list. `before` is the schema inferred from earlier
   * replies.
   */
  checkEmptyReply?(before: InferredSchema, readContext: ReadContext): void | Promise<void>;
}

interface BinaryFormat extends FormatTraits {
  isText: false;
  /** `content` is the file's bytes, unpacked if they are gzipped. */
  read(input: { file: Input; content: Content }, readContext: ReadContext): AsyncIterable<Block>;
}

// Stricter than an opening bracket, since a CSV header may be `[id],[name]` or `<id>,<name>`.
const JSON_START =
  /^\s*(?:\{\s*(?:"[^\n]*?"\s*:|\}|"[^"]*$)|\[\s*(?:[[{]|\]\s*$|$|(?:"[^\n]*?"|-?\d[\d.eE+-]*|true|false|null)\s*(?:,|\]\s*(?:\[|$))))/;
const XML_START = /^\s*<(?:\?xml|!--|!doctype|[\p{L}_][^\s<>,;]*(?:\s[^<>]*)?>)/iu;
const BRACKETED_HEADER = /^\s*<[^<>]+>[,;|\t](?![^]*(?:<\/|\/>))/;

const parquet: BinaryFormat = {
  isText: false,
  isTable: true,
  sniff: (head) => /^PAR[1E]$/.test(head.toString("latin1", 0, 4)) && head.includes(0),
  describe: () => "Parquet",
  async *read({ file, content }, readContext) {
    const { readParquet } = await import("./parquet/read-parquet.js");
    yield* content.gzipped
      ? viaLocalCopy(content, (copy) => readParquet(copy, readContext))
      : readParquet(file, readContext);
  },
};

const xml: TextFormat = {
  isText: true,
  isTable: false,
  sniff: (head) => XML_START.test(head.toString()) && !BRACKETED_HEADER.test(head.toString()),
  describe: () => "XML",
  async *read({ text }, readContext) {
    const { readXml } = await import("./xml/read-xml.js");
    yield* readXml(text, readContext);
  },
  async checkEmptyReply(before, { inferred }) {
    const { checkEmptyXml } = await import("./xml/read-xml.js");
    checkEmptyXml(before.elements, inferred.elements);
  },
};

const json: TextFormat = {
  isText: true,
  isTable: false,
  sniff: (head) => JSON_START.test(head.toString()),
  describe: () => "JSON",
  read: ({ text, name, isOneDocument }, readContext) =>
    isOneDocument ? readDocuments(text, readContext) : readJson(text, name, readContext),
  // JSON Lines may open with a broken line.
  acceptsPlainText: ({ text, name }) => /^\s*\{"/m.test(text.head.bytes.toString()) && isJsonLines(text.head, name),
};

const csv: TextFormat = {
  isText: true,
  isTable: true,
  sniff: () => true,
  describe(head) {
    const [firstLine = ""] = head
      .toString()
      .trimStart()
      .split(/[\r\n]/);
    return `CSV or plain text, which starts with ${quote(firstLine, 40)}`;
  },
  read: ({ text }, readContext) => readCsv(text, readContext),
  checkEmptyReply: (before, { table }) => checkEmptyCsv(before, table),
};

/**
 * In the order in which they are sniffed. Any text may be CSV, so that comes last.
 * A reader that needs a large library is imported when it is first used.
 */
export const FORMATS = { parquet, xml, json, csv } satisfies Record<RecordFormat, TextFormat | BinaryFormat>;
