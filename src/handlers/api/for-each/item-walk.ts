import { Readable } from "node:stream";
import { isDeepStrictEqual } from "node:util";
import type { HttpClient } from "../../../clients/http/client.js";
import type { Block, ReadContext } from "../../../formats/read-context.js";
import { withItem } from "../../../formats/with-item.js";
import { pathKeys } from "../../../lib/path.js";
import { HarvesterError, StoreError } from "../../../lib/problem.js";
import { type Config, explodePathsOf } from "../../../schema/config/config.js";
import type { InferredSchema } from "../../../schema/stored/inferred-schema.js";
import type { BatchResult } from "../../stream-source.js";
import type { ApiContext, NextStep } from "../api-context.js";
import { Poll } from "../poll.js";
import type { ApiPosition, Window } from "../position.js";
import type { Item } from "./item.js";
import type { Spool, Spooled } from "./spool.js";

/** Where an item's walk starts. */
export interface ItemStart {
  item: Item;
  /** Undefined for an item that has never been read, and that has no cursor or window to start from. */
  position?: ApiPosition;
  rows: string[];
  step?: NextStep;
}

export interface Traffic {
  requests: number;
  bytes_done: number;
}

/** How an item's walk has ended, in plain data. */
export interface ItemEnding extends Omit<BatchResult, "position" | "sourceState"> {
  position: ApiPosition;
  rows: string[];
  window: Window;
  nextStep?: NextStep;
}

const MAX_NOTICES = 20;

/** Whether an error is about what the API gave, and not about the store, a cancel or Harvester itself. */
export function isSourceFault(error: unknown, signal: AbortSignal): error is HarvesterError {
  return error instanceof HarvesterError && !(error instanceof StoreError) && !signal.aborted;
}

/** One item's poll. Its records wait in the spool, so that an item which fails stores none. */
export class ItemWalk {
  readonly blocks: Spooled[] = [];
  /** Codes by message. */
  readonly notices = new Map<string, string>();
  readonly readContext: ReadContext;
  ending?: ItemEnding;
  failure?: HarvesterError;
  private readonly inferredAtStart: InferredSchema;
  private inferredAtFirstPage?: InferredSchema;

  constructor(
    private readonly api: ApiContext,
    readonly start: ItemStart,
    batchContext: ReadContext,
  ) {
    const notify = (code: string, message: string): void => {
      if (this.notices.size < MAX_NOTICES) this.notices.set(message, code);
    };
    // A record that cannot take its item is rejected.
    const keepsOrigins = batchContext.keepsOrigins || api.source.for_each!.into !== undefined;
    this.readContext = { ...batchContext, notify, keepsOrigins, decoded: 0 };
    this.inferredAtStart = batchContext.inferred;
  }

  /** Sets `ending` or `failure`. */
  async run(client: HttpClient, signal: AbortSignal, spool: Spool, traffic: Traffic): Promise<void> {
    let progress!: () => Partial<Traffic>;
    const counted = { requests: 0, bytes_done: 0 };
    const poll = new Poll({ ...this.contextOf(client), signal, track: (given) => (progress = given) });
    try {
      for await (const block of this.blocksOf(poll)) {
        const now = progress();
        for (const key of ["requests", "bytes_done"] as const) {
          traffic[key] += now[key]! - counted[key];
          counted[key] = now[key]!;
        }
        if (block.count > 0 || block.rejects.length > 0) this.blocks.push(await spool.add(block));
      }
      this.ending = this.endingOf(poll);
    } catch (error) {
      if (!isSourceFault(error, signal)) throw error;
      this.failure = error;
      this.discard(spool);
    }
  }

  /** For a preview: the first page. */
  sample(): AsyncIterable<Block> {
    return this.blocksOf(new Poll(this.contextOf(this.api.connection.client)));
  }

  discard(spool: Spool): void {
    for (const spooled of this.blocks.splice(0)) spool.drop(spooled);
  }

  /** Whether its records have the types that they would have had if it had started from this schema. */
  fits(inferred: InferredSchema): boolean {
    if (!this.ending || this.readContext.decoded === 0) return true;
    return isDeepStrictEqual(this.inferredAtStart, inferred) || isDeepStrictEqual(this.inferredAtFirstPage, inferred);
  }

  private async *blocksOf(poll: Poll): AsyncGenerator<Block> {
    const { readContext } = this;
    const { into } = this.api.source.for_each!;
    for await (const block of poll.records(readContext)) {
      if (readContext.decoded > 0) this.inferredAtFirstPage ??= readContext.inferred;
      if (block.bookmark !== undefined) continue;
      yield into === undefined
        ? { ...block, lines: Buffer.from(block.lines) }
        : withItem(block, into, this.start.item.json!);
    }
  }

  private contextOf(client: HttpClient): ApiContext {
    const { api } = this;
    const { item, position, rows, step } = this.start;
    return {
      ...api,
      config: withoutItemPaths(api.config, api.source.for_each!.into),
      connection: { ...api.connection, client },
      item,
      step,
      position: () => position,
      sourceState: () => (rows.length > 0 ? Readable.from(rows.map((some) => ({ rows: some }))) : noLines()),
      notify: ({ code, message }) => this.readContext.notify(code, message),
      track: () => undefined,
    };
  }

  private endingOf(poll: Poll): ItemEnding {
    const { position, sourceState, ...result } = poll.result();
    const lines = [...(sourceState ?? [])] as { rows: string }[];
    const rows = sourceState === undefined ? this.start.rows : lines.map((line) => line.rows);
    return { ...result, position: position as ApiPosition, rows, window: poll.window, nextStep: poll.nextStep };
  }
}

async function* noLines(): AsyncGenerator<object> {}

/** Records are deduplicated within their item, before they get it. So paths into the item say nothing. */
function withoutItemPaths(config: Config, into: string | undefined): Config {
  if (into === undefined) return config;
  const outsideItem = (paths: string[]): string[] | undefined => {
    const outside = paths.filter((path) => pathKeys(path)[0] !== into);
    return outside.length > 0 ? outside : undefined;
  };
  return { ...config, key: outsideItem(config.key ?? []), explode: outsideItem(explodePathsOf(config)) };
}
