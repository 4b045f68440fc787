import type { PathStep } from "../lib/path.js";
import type { InferredSchema } from "../schema/stored/inferred-schema.js";
import type { Converted } from "../workers/converter.js";
import type { Content } from "./content.js";
import type { JsonDocument } from "./json/lookup.js";
import type { Values, WriterOptions, Written } from "./messages/record-writer.js";
import type { SliceChunks } from "./messages/slices.js";
import type { Outline } from "./outline.js";
import type { ConvertedRange, RangeTasks } from "./ranges.js";
import type { Block, Input, ReadContext } from "./read-context.js";
import type { Text } from "./text.js";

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

/**
 * For a format whose `read` takes `ReadContext.range`. It has `tasks` convert the file, and leaves in `readContext` what
 * `read` would have inferred and told. Undefined if this file must be read from its start to its end.
 */
type Split<Source> = (
  input: Source,
  readContext: ReadContext,
  tasks: RangeTasks,
) => Promise<ConvertedRange[] | undefined>;

export interface TextFormat extends FormatTraits {
  isText: true;
  split?: Split<TextInput>;
  read(input: TextInput, readContext: ReadContext): AsyncIterable<Block>;
  /** Whether a file that was sniffed as plain text is of this format after all. */
  acceptsPlainText?(input: TextInput): boolean;
  /** For a format that takes `records_path`: what a drafted config guesses that path from. */
  nesting?: Nesting;
}

export interface BinaryFormat extends FormatTraits {
  isText: false;
  split?: Split<{ file: Input; content: Content }>;
  /** Whether `read` is given content that starts with `head` although it failed `sniff`, if the config names the format. */
  mayAccept?(head: Buffer): boolean;
  /** `content` is the file's bytes, unpacked if they are gzipped. */
  read(input: { file: Input; content: Content }, readContext: ReadContext): AsyncIterable<Block>;
}

interface Nesting {
  /** Whether the text is a list of records as it stands, and so needs no path. */
  isList?(input: TextInput): boolean;
  /** `start` may be only the first part of a document. */
  outline(start: string): Promise<Outline>;
  /** Whether a member that occurs once in one document may be a list in the next. */
  membersMayRepeat: boolean;
}

export interface ReplyText {
  text: Text;
  /** Whether it is too large to be held. Its document is then abridged, but still has the `wanted` paths. */
  isLarge: boolean;
  wanted: PathStep[][];
}

/** What a format needs in order to be an API's `source.format`. */
export interface ReplyTraits {
  /** Whether the types or shapes of values are inferred, and so may differ between two reads of one record. */
  infersTypes: boolean;
  /** The encoding of a reply whose headers name none. Default: found in the reply. */
  charset?: string;
  /** Whether a reply that was sniffed as another format is of this one after all, if `documentOf` can read it. */
  isProvedByDocument?: boolean;
  /** The reply as one document, in which totals, links and errors are looked up. Undefined if it is not one. */
  documentOf?(reply: ReplyText, recordsPath?: string): Promise<JsonDocument | undefined>;
  /** Whether that document's fields are inside one root element. */
  hasRoot?: boolean;
  /** The key that holds the text of a value that also has attributes. */
  textKey?: string;
  /** How the document spells a key of a configured path. Default: as it is. */
  spellKey?: (key: string) => string;
  /** For a format that may have one record on each line: the content types and URL paths that say so. */
  lines?: { contentType: RegExp; path: RegExp };
  /** Whether `records_optional` lets a reply have no content at all. */
  mayBeBlank?: boolean;
  /** Whether a reply with an empty list still adds to the inferred schema. */
  infersFromEmptyList?: boolean;
  /** Throws if a reply with no records is not a genuine empty list. `before` was inferred from earlier replies. */
  checkEmpty?(before: InferredSchema, readContext: ReadContext): void | Promise<void>;
}

export interface MessageContext {
  readContext: ReadContext;
  /** Decodes a message's value as a file's would be. Throws if it is of another format. */
  textOf: (value: Buffer) => Promise<Text>;
}

/** What a format needs in order to be a topic's `source.format`. */
export interface MessageTraits {
  convert(chunks: SliceChunks, context: MessageContext, options: WriterOptions): AsyncIterable<Converted<Written>>;
  /** The records of one message, for a retry. */
  valuesOf(value: Buffer, context: MessageContext): Promise<Values>;
  /** Whether, without `records_path`, a record is its message's own text. */
  isVerbatim: boolean;
  /** Whether all messages of a batch must be seen before the first is written, so that all get the same shapes. */
  needsSurvey: boolean;
}
