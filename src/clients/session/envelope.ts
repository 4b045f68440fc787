import { type Content, contentOf, HEAD_BYTES } from "../../formats/content.js";
import type { ReplyTraits } from "../../formats/format.js";
import { identify, type Identity } from "../../formats/identify.js";
import { abridgeJson } from "../../formats/json/abridge.js";
import { JsonDocument } from "../../formats/json/lookup.js";
import { withNormalKeys } from "../../formats/json/normal-keys.js";
import { type JsonTree, RepeatedKey } from "../../formats/json/tree.js";
import type { Notify } from "../../formats/read-context.js";
import { FORMATS, type ReplyFormat } from "../../formats/registry.js";
import type { Text } from "../../formats/text.js";
import { startsAsZip } from "../../formats/zip/signature.js";
import { iconv } from "../../lib/iconv.js";
import { EACH, parsePath, type PathStep } from "../../lib/path.js";
import { HarvesterError } from "../../lib/problem.js";
import { quote } from "../../lib/words.js";
import type { ApiSource } from "../../schema/sources/api.js";
import type { HttpReply } from "../http/message.js";
import type { ReplyBody, SpooledReply } from "../http/reply-body.js";

interface Expectation extends Pick<ApiSource, "format" | "encoding" | "records_path"> {
  /** The code page of the pipeline's earlier replies. */
  earlierEncoding?: string;
  /** The configured paths that will be looked up. A large reply keeps their values, wherever they stand. */
  paths?: (string | undefined)[];
}

const SNIFFED_BYTES = 8192;
const HEADER = /^header:\s*(.+)/i;

/** A decoded reply of the expected format, with access to the values around its records (totals, links, errors). */
export class Envelope {
  readonly url: URL;
  readonly status: number;
  /** Whether the reply is known to be JSON Lines, which is a list even with one line or none. */
  isLines: boolean;
  readonly headers: HttpReply["headers"];
  readonly traits: ReplyTraits;

  constructor(
    reply: HttpReply<unknown>,
    readonly format: ReplyFormat,
    /** Undefined when there is no content. */
    readonly text?: Text,
    /** Undefined for CSV, JSON Lines and broken JSON. That of a large reply is abridged. */
    readonly document?: JsonDocument,
    private readonly spell?: (key: string) => string,
  ) {
    this.url = reply.url;
    this.status = reply.status;
    this.headers = reply.headers;
    this.traits = FORMATS[format].replies;
    const { lines } = this.traits;
    const contentType = reply.headers["content-type"] ?? "";
    this.isLines = lines !== undefined && (lines.contentType.test(contentType) || lines.path.test(reply.url.pathname));
  }

  /** Whether the reply is one JSON object or XML document, which without `records_path` is the only record. */
  get isOneObject(): boolean {
    return this.document?.isObject === true && !this.isLines;
  }

  /** The path to the reply's top-level fields: the root element in XML, and empty in JSON. */
  get top(): string[] {
    return this.traits.hasRoot ? (this.document?.keys().slice(0, 1) ?? []) : [];
  }

  /** The value at a path, or of `header:Name`. */
  get(path: string): JsonTree | undefined {
    const header = HEADER.exec(path)?.[1]?.toLowerCase();
    if (header) return Object.hasOwn(this.headers, header) ? JSON.stringify(this.headers[header]) : undefined;
    const steps = this.stepsOf(path);
    const { textKey } = this.traits;
    return (textKey ? this.at([...steps, textKey]) : undefined) ?? this.at(steps) ?? this.dottedKey(path);
  }

  /** OData's `@odata.nextLink` is one key, and is seldom written in quotes. */
  private dottedKey(path: string): JsonTree | undefined {
    return /^@?odata\./.test(path) ? this.at([path]) : undefined;
  }

  whole(): JsonTree | undefined {
    return this.at([]);
  }

  /** The keys of the deepest object along `path` that has any, for the error message when the path is not found. */
  keysNear(path: string): string[] {
    if (HEADER.test(path)) return Object.keys(this.headers);
    for (let steps = this.stepsOf(path).slice(0, -1); ; steps = steps.slice(0, -1)) {
      const keys = this.document?.keys(steps) ?? [];
      if (keys.length > 0 || steps.length === 0) return keys;
    }
  }

  /** For a large JSON reply: the value at a path, or else the whole reply, as JSON text that is not abridged. */
  async unabridged(path?: string): Promise<string> {
    const steps = path === undefined ? [] : this.stepsOf(path);
    const { bytes } = (await abridgeJson(this.text!.chunks(), [steps], { keepsWhole: true }))!;
    return refusingRepeats(() => withNormalKeys(JsonDocument.of(bytes)!.jsonAt(steps)!).toString());
  }

  private at(steps: PathStep[]): JsonTree | undefined {
    return refusingRepeats(() => this.document?.get(steps));
  }

  stepsOf(path: string): PathStep[] {
    return stepsOf(path, this.spell);
  }
}

function refusingRepeats<Value>(read: () => Value): Value {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof RepeatedKey)) throw error;
    throw new HarvesterError(
      "JSON_INVALID",
      `the reply has the key ${quote(error.key)} twice`,
      "Tell the API's makers.",
    );
  }
}

function stepsOf(path: string, spell: (key: string) => string = (key) => key): PathStep[] {
  return parsePath(path).map((step) => (step === EACH ? step : spell(step)));
}

async function contentOfBody(body: ReplyBody): Promise<Content> {
  const { bytes, size } = body;
  if (bytes) return contentOf(bytes);
  const head = { bytes: await body.head(HEAD_BYTES), complete: size <= HEAD_BYTES };
  return { gzipped: false, size, head, chunks: (start) => body.chunks(start) };
}

/** A file that is served as plain bytes or as gzip tells its format only by its name. */
function announcedFormat({ headers, url }: SpooledReply): ReplyFormat {
  const type = headers["content-type"] ?? "";
  if (/[/+]xml\b/i.test(type)) return "xml";
  if (/csv|tab-separated/i.test(type)) return "csv";
  if (/json|html/i.test(type)) return "json";
  const name = /filename="?([^";]+)/i.exec(headers["content-disposition"] ?? "")?.[1] ?? url.pathname;
  if (/\.[ct]sv(\.gz)?$/i.test(name)) return "csv";
  return /\.xml(\.gz)?$/i.test(name) ? "xml" : "json";
}

/** Whether a reply is a ZIP or of a binary format. It is then read as a file is, and has no envelope. */
export async function isFile({ body }: SpooledReply): Promise<boolean> {
  const head = await body.head(SNIFFED_BYTES);
  return startsAsZip(head) || Object.values(FORMATS).some((format) => !format.isText && format.sniff(head));
}

/** Where a binary format is expected, a text can only be an error or a note. */
function textFormatOf(reply: SpooledReply, { format }: Expectation): ReplyFormat {
  return format && FORMATS[format].isText ? (format as ReplyFormat) : announcedFormat(reply);
}

/** Decodes a reply that has content, and finds out what it is. `format` is what it should be. */
export async function identifyReply(
  reply: SpooledReply,
  expected: Expectation = {},
  notify: Notify = () => undefined,
): Promise<{ format: ReplyFormat; identity: Identity }> {
  const type = reply.headers["content-type"] ?? "";
  const format = textFormatOf(reply, expected);
  const charset = /charset="?([\w-]+)/i.exec(type)?.[1] ?? FORMATS[format].replies.charset ?? "";
  // Many servers declare Latin-1 whatever they send, so the encoding of such a reply is detected, as for a file.
  const saysLatin1 = /^(iso-8859-1|(us-)?ascii)$/i.test(charset);
  const encoding = expected.encoding ?? (iconv().encodingExists(charset) && !saysLatin1 ? charset : undefined);
  const earlier = expected.earlierEncoding ?? (saysLatin1 ? "windows-1252" : undefined);
  const content = await contentOfBody(reply.body);
  const identity = await identify(content, encoding, notify, earlier);
  const isDeclaredXml = /^\s*<\?xml/.test(content.head.bytes.toString("latin1", 0, 100));
  const isHtml = /html/i.test(type) && identity.format === "xml" && !isDeclaredXml;
  return { format, identity: isHtml ? { format: "other", description: "an HTML page" } : identity };
}

export async function envelopeOf(reply: SpooledReply, expected: Expectation = {}, notify?: Notify): Promise<Envelope> {
  if (reply.body.size === 0) return new Envelope(reply, textFormatOf(reply, expected));
  const { format, identity } = await identifyReply(reply, expected, notify);
  const { text } = identity;
  const traits = FORMATS[format].replies;
  if (!text || (identity.format !== format && !traits.isProvedByDocument)) throw mismatch(format, identity);
  const wanted = (expected.paths ?? []).flatMap((path) =>
    path === undefined || HEADER.test(path) ? [] : [stepsOf(path, traits.spellKey)],
  );
  const isLarge = reply.body.bytes === undefined;
  const document = await traits.documentOf?.({ text, isLarge, wanted }, expected.records_path);
  if (identity.format !== format && !document) throw mismatch(format, identity);
  return new Envelope(reply, format, text, document, traits.spellKey);
}

function mismatch(expected: ReplyFormat, { format, description, text }: Identity): HarvesterError {
  const hint = text
    ? `If that is the data, set format to "${format}".`
    : "Check the URL. A sign-in page means that auth is wrong or missing.";
  return new HarvesterError("FORMAT_MISMATCH", `the reply is ${description}, not ${expected}`, hint);
}
