import { serverWordsIn } from "../http/status.js";
import { checkWholeReply, holdsNoData, saysNoData } from "./reply-errors.js";
import type { Envelope } from "../session/envelope.js";
import { type JsonTree, parseTree, RepeatedKey, stringifyTree } from "../../formats/json/tree.js";
import { wrappedListIndex } from "../../formats/json/wrapped-list.js";
import { type Block, DEFAULT_TUNING, type ReadContext } from "../../formats/read-context.js";
import { FORMATS } from "../../formats/registry.js";
import { recordEncoding } from "../../formats/text.js";
import { LIMITS } from "../../lib/limits.js";
import { codeOf, HarvesterError } from "../../lib/problem.js";
import { quote, quoteAll } from "../../lib/words.js";
import type { ApiSource } from "../../schema/sources/api.js";
import type { Origin } from "../../schema/stored/reject.js";
import { PageSummary } from "./page-summary.js";

/** The records of one reply, which has been read to its end and found sound. */
export interface Page {
  /** Starts anew on each call. A small page is held. A large one is read again, so its reply must still be open. */
  blocks(): AsyncIterable<Block> | Iterable<Block>;
  /** The first records, as JSON. */
  sample: string[];
  /** The number of records, including rejects. */
  count: number;
  /** Whether the reply had no place for records at all, which `records_optional` allows. */
  lacksList: boolean;
  /** The reader's own count, for the receipt. */
  decoded: number;
  /** A hash of the records, to detect a repeated page. */
  digest: string;
  lastRecord(): JsonTree | undefined;
}

/** A larger reply is taken for data under another path, and is not searched for an error message. */
const MAX_EXPLAINED_BYTES = 4096;
/** A small reply is not held either if its records take this many times the memory that a reply may. */
const MAX_GROWTH = 4;
/** About how much memory a reject or a copied origin takes. */
const ORIGIN_BYTES = 256;

/** Parses a reply with the file reader for its format. The inferred schema is written back to `readContext`. */
export async function readPage(
  reply: Envelope,
  status: number,
  number: number,
  source: ApiSource,
  readContext: ReadContext,
): Promise<Page> {
  const { format, text, traits } = reply;
  if (!text && status !== 204 && !reply.isLines && !(traits.mayBeBlank && source.records_optional)) {
    throw new HarvesterError("API_REPLY_EMPTY", "the reply has no content", "Check the URL against the API's manual.");
  }
  const isWhole = source.records_path === undefined && reply.isOneObject;
  const saysNone = isWhole && meansNone(reply, source);
  if (isWhole && !saysNone && source.error_path === undefined) checkWholeReply(reply, "record");
  const needsList = /page|offset|keyset|link/.test(source.pagination?.type ?? "");
  if (needsList && isWhole && !saysNone) {
    const message = `the reply is not a list of records; its keys are: ${quoteAll(reply.document!.keys())}`;
    throw new HarvesterError("RECORDS_PATH_NOT_FOUND", message, "Name the list in source.records_path.");
  }
  if (source.records_path === undefined) checkPlainList(reply);
  // The cursor and the key may be among the fields that are dropped later.
  const before: ReadContext = {
    ...readContext,
    options: { ...readContext.options, format },
    fields: undefined,
    decoded: 0,
    tuning: { ...DEFAULT_TUNING, fastPath: readContext.tuning.fastPath },
    mayStartOver: false,
  };
  const own = { ...before };
  const input = text && !saysNone ? { text, name: "", isOneDocument: reply.document !== undefined } : undefined;
  const read = (context: ReadContext): AsyncIterable<Block> | Block[] =>
    input ? FORMATS[format].read(input, context) : [];
  const place = ({ position, raw }: Origin): Origin => ({
    position: { page: number, ...position },
    raw,
    table: own.table,
  });
  const onPage = (block: Block): Block => ({
    lines: block.lines,
    count: block.count,
    rejects: block.rejects.map((reject) => ({ ...reject, ...place(reject) })),
    origin: (index) => place(block.origin(index)),
  });
  const summary = new PageSummary();
  /** Undefined once the page has proved too large to hold. */
  let held: Block[] | undefined = (text?.size ?? 0) <= LIMITS.replyInMemoryBytes ? [] : undefined;
  let heldBytes = 0;
  /** The resume token of the first block. With it, a reader need not infer the types again. */
  let bookmark: unknown;
  let lacksList = false;
  async function* readAgain(): AsyncGenerator<Block> {
    for await (const block of read({ ...before, bookmark, notify: () => undefined })) yield onPage(block);
  }
  try {
    for await (const block of read(own)) {
      bookmark ??= block.bookmark;
      await summary.add(block);
      // A JSON document that is in memory is read as one block, unless rejects end one early.
      const isOnlyBlock = format === "json" && reply.document && text!.head.complete && block.rejects.length === 0;
      const origins = block.rejects.length + (own.keepsOrigins && !isOnlyBlock ? block.count : 0);
      heldBytes += block.lines.length + ORIGIN_BYTES * origins;
      if (heldBytes > MAX_GROWTH * LIMITS.replyInMemoryBytes) held = undefined;
      held?.push(onPage(isOnlyBlock ? block : copyOf(block, own.keepsOrigins)));
    }
    if (summary.count === 0 && text) await traits.checkEmpty?.(readContext.inferred, own);
  } catch (error) {
    if (codeOf(error) !== "RECORDS_PATH_NOT_FOUND") throw error;
    if (!source.records_optional) throw withReason(error as HarvesterError, reply);
    lacksList = true;
  }
  const { count, sample, lastLine } = summary;
  if (count === 0 && source.records_optional && source.records_path !== undefined)
    lacksList ||= reply.get(source.records_path) === "null";
  if (count > 0 || (traits.infersFromEmptyList && !lacksList)) {
    if (text) recordEncoding(text, own);
    readContext.inferred = own.inferred;
    readContext.pinsApplied = own.pinsApplied;
  }
  return {
    blocks: () => held ?? untilListLacks(readAgain()),
    sample,
    count,
    decoded: own.decoded,
    lacksList,
    digest: summary.digest(),
    lastRecord: () => lastLine && treeOf(lastLine.toString()),
  };
}

/** For a reading that inherits no inferred schema, leaves none, and gives no notices. */
export function plainReadContext(options: Partial<ReadContext["options"]>): ReadContext {
  return {
    options: { ...options, format: options.format ?? "json" },
    inferred: {},
    notify: () => undefined,
    tuning: DEFAULT_TUNING,
    keepsOrigins: false,
    decoded: 0,
    addedByExplode: 0,
    mayStartOver: false,
  };
}

/** A block that outlasts its reader's next one, which reuses the memory of the lines and of their origins. */
function copyOf(block: Block, keepsOrigins: boolean): Block {
  const origins = keepsOrigins ? Array.from({ length: block.count }, (_, index) => block.origin(index)) : [];
  return { ...block, lines: Buffer.from(block.lines), origin: (index) => origins[index] ?? block.origin(index) };
}

/** A second reading meets the same lack of a list as the first, which `records_optional` has allowed. */
async function* untilListLacks(blocks: AsyncIterable<Block>): AsyncGenerator<Block> {
  try {
    yield* blocks;
  } catch (error) {
    if (codeOf(error) !== "RECORDS_PATH_NOT_FOUND") throw error;
  }
}

/**
 * Whether an object reply means "no records". An API that returns a bare list may return an object when the list is
 * empty.
 */
function meansNone(reply: Envelope, { records_optional }: ApiSource): boolean {
  if (records_optional && reply.document!.keys().length === 0) return true;
  return saysNoData(reply) && holdsNoData(reply);
}

/** Refuses a list whose elements are not themselves records. */
function checkPlainList({ document }: Envelope): void {
  const index = document && wrappedListIndex(document);
  if (index === undefined) return;
  throw new HarvesterError(
    "API_REPLY_WRAPPED",
    "the reply is a list that holds the records in one element, and other facts beside them",
    `Set records_path to "[${index}]". If each element is a record, set it to "[]".`,
  );
}

/** Adds the server's message to the error. A reply that lacks the list is often an error report. */
function withReason(error: HarvesterError, { document, text }: Envelope): HarvesterError {
  if (!document || text!.size > MAX_EXPLAINED_BYTES) return error;
  const reason = serverWordsIn(JSON.parse(stringifyTree(document.get([])!)));
  if (reason) error.message += `. It says: ${quote(reason)}`;
  return error;
}

/** A record with two values for one key is left as it is, and counts as having no fields. */
export function treeOf(line: string, parse = parseTree): JsonTree {
  try {
    return parse(line);
  } catch (error) {
    if (error instanceof RepeatedKey) return line;
    throw error;
  }
}
