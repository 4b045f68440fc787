import { Readable } from "node:stream";
import { treeOf } from "../../../clients/replies/page.js";
import type { ReplyShape } from "../../../clients/replies/shape.js";
import { linesOf } from "../../../formats/ascii.js";
import type { Block, ReadContext } from "../../../formats/read-context.js";
import { LIMITS, MIB } from "../../../lib/limits.js";
import { HarvesterError, type Problem, toProblem } from "../../../lib/problem.js";
import { formatCount } from "../../../lib/words.js";
import { readOptionsOf } from "../../../schema/config/config.js";
import type { ApiSource } from "../../../schema/sources/api.js";
import { listCallOf } from "../../../schema/sources/for-each.js";
import type { ApiContext } from "../api-context.js";
import { Poll } from "../poll.js";
import type { ApiPosition } from "../position.js";
import { isSourceFault } from "./item-walk.js";
import { type Item, ItemReader, requestValuesOf } from "./item.js";

const SUBJECT = "for_each: ";

/** The items of one poll, each once, in the order in which they first came. */
export class ItemList {
  readonly items = new Map<string, Item>();
  /** Why items may be missing: the first problem of each kind. */
  readonly problems: Problem[] = [];
  /** The shape of the list's replies. */
  shape?: ReplyShape;
  private readonly reader: ItemReader;
  private records = 0;
  private bytes = 0;

  private constructor(private readonly api: ApiContext) {
    this.reader = new ItemReader(api.source);
  }

  /** Throws if the call fails before it has given an item. */
  static async read(api: ApiContext, shape: ReplyShape | undefined, readContext: ReadContext): Promise<ItemList> {
    const list = new ItemList(api);
    const { values } = api.source.for_each!;
    if (values) for (const value of values) list.add(JSON.stringify(value));
    else await list.call(shape, readContext);
    return list;
  }

  private async call(shape: ReplyShape | undefined, { notify, tuning }: ReadContext): Promise<void> {
    const api = this.contextOfCall(shape);
    const poll = new Poll(api);
    const readContext: ReadContext = {
      options: readOptionsOf(api.config),
      notify: (code, message) => notify(code, SUBJECT + message),
      tuning,
      keepsOrigins: false,
      mayStartOver: false,
      decoded: 0,
      addedByExplode: 0,
      inferred: {},
    };
    this.shape = shape;
    try {
      for await (const block of poll.records(readContext)) this.addBlock(block);
    } catch (error) {
      if (!isSourceFault(error, api.signal)) throw error;
      if (this.items.size > 0 && error.code !== "TOO_MANY_ITEMS") return this.report(toProblem(error));
      throw Object.assign(error, { message: SUBJECT + error.message, hint: hintForList(error.hint) });
    }
    if (api.isSample) return;
    const { position, missing } = poll.result();
    this.shape = (position as ApiPosition).shape;
    for (const problem of missing) this.report(problem);
  }

  /** The list is read as a source of its own, which is read whole by every poll. */
  private contextOfCall(shape: ReplyShape | undefined): ApiContext {
    const { api } = this;
    const connection = api.httpSession!.list!;
    const source: ApiSource = { ...listCallOf(api.source)!, ...connection.call, type: "api" };
    return {
      ...api,
      source,
      config: { id: api.config.id, source, output: api.config.output },
      connection,
      cursors: undefined,
      hasWindow: false,
      side: undefined,
      position: () => shape && ({ shape } satisfies ApiPosition),
      sourceState: () => Readable.from([]),
      track: () => undefined,
    };
  }

  private addBlock({ lines, count, rejects }: Block): void {
    if (count > 0) for (const line of linesOf(lines)) this.add(line);
    for (const { reason } of rejects) {
      const hint = "Its item was not read. Correct the record at the source.";
      this.report({ code: "API_ITEM_INVALID", message: `a record cannot be read: ${reason}`, hint });
    }
  }

  private add(json: string): void {
    const item = this.reader.read(treeOf(json), json, ++this.records);
    if (typeof item === "string") {
      const hint =
        "Correct that path in the request or in source.for_each.key, or have the API leave such records out.";
      return this.report({ code: "API_ITEM_INVALID", message: `record ${this.records} has no \${${item}}`, hint });
    }
    const request = requestValuesOf(item);
    const earlier = this.items.get(item.id);
    if (earlier) {
      if (this.api.source.for_each!.key === undefined || requestValuesOf(earlier) === request) return;
      const message = `${item.label} comes twice, with other values for the request, and only the first was read`;
      const hint = "Add to source.for_each.key the paths that tell the two apart.";
      return this.report({ code: "API_ITEM_AMBIGUOUS", message, hint });
    }
    this.items.set(item.id, item);
    this.bytes += request.length + (item.json?.length ?? 0);
    if (this.items.size <= LIMITS.items && this.bytes <= LIMITS.itemListBytes) return;
    const limit = `${formatCount(LIMITS.items)} items or ${LIMITS.itemListBytes / MIB} MiB`;
    const hint = "Ask for fewer items or fewer of their fields, or share them among several pipelines.";
    throw new HarvesterError("TOO_MANY_ITEMS", `the list is longer than the limit of ${limit}`, hint);
  }

  private report({ code, message, hint }: Problem): void {
    if (this.problems.some((problem) => problem.code === code)) return;
    this.problems.push({ code, message: SUBJECT + message, hint: hintForList(hint) });
  }
}

function hintForList(hint: string): string {
  return hint.replace(/\bsource\.(?!for_each)/g, "source.for_each.");
}
