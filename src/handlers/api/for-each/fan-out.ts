import { addressOf, HttpError } from "../../../clients/http/message.js";
import { type Block, BlockBuilder, type ReadContext, StartOver } from "../../../formats/read-context.js";
import { HarvesterError, type Problem, toProblem } from "../../../lib/problem.js";
import { formatCount, plural } from "../../../lib/words.js";
import type { StoredApiItemDelta, StoredApiItemsToken } from "../../../schema/stored/api.js";
import type { BatchResult, Resumed, SourceBatch } from "../../stream-source.js";
import { type ApiContext, movesOn, type NextStep } from "../api-context.js";
import type { ApiPosition } from "../position.js";
import { cover, coverWindow, positionOfItem, rangeOf } from "./coverage.js";
import { ItemList } from "./item-list.js";
import { ItemProblems } from "./item-problems.js";
import { ItemRunner } from "./item-runner.js";
import { ItemStates } from "./item-states.js";
import { type ItemEnding, type ItemStart, ItemWalk, type Traffic } from "./item-walk.js";
import type { Item } from "./item.js";
import { Spool } from "./spool.js";

/** The items that have another window to read in the same poll, by id. */
type Round = { list: ItemList; steps: Map<string, NextStep> };

/** A resume token is offered after this many items with records, or this long after the first of them. */
const RESUMABLE_EVERY = { items: 10, ms: 250 };
/** A preview shows the first page of this many items with records, and tries at most `tried`. */
const SAMPLED = { items: 3, tried: 20 };

/** Yields one poll as a batch of all items. With `window_step`, each batch takes every item one window further. */
export function* fanOutBatches(api: ApiContext): Generator<SourceBatch, void, undefined> {
  let round: Round | undefined;
  do {
    const batch: FanOut = new FanOut(api, round);
    yield batch;
    round = batch.nextRound;
  } while (round);
}

/** One walk of each item, as one batch, with the records in the order of the items. */
class FanOut implements SourceBatch {
  readonly name: string;
  /** Set once the batch is committed, unless it was its poll's last. */
  nextRound?: Round;
  private readonly api: ApiContext;
  private readonly shared: ApiPosition;
  private readonly traffic: Traffic = { requests: 0, bytes_done: 0 };
  private readonly problems = new ItemProblems();
  private readonly steps = new Map<string, NextStep>();
  /** The items whose records are in the batch and complete. */
  private readonly done = new Set<string>();
  /** The items that have been read since the last resume token. */
  private readonly unsaved: string[] = [];
  private list!: ItemList;
  private states!: ItemStates;
  /** For a back-fill or a rebuild: the items that the live stream has read. */
  private liveIds?: Set<string>;
  private totals: StoredApiItemsToken;
  private items?: { done: number; total: number };
  private hasReadAny = false;
  private unfinishedItems = 0;

  constructor(
    api: ApiContext,
    private readonly round?: Round,
  ) {
    this.name = api.secrets.redact(addressOf(api.connection.home));
    this.shared = (api.position() as ApiPosition | undefined) ?? {};
    this.totals = { skipped: 0, ofNewItems: 0, coverage: { cursor: this.shared.cursor } };
    const range = rangeOf(api, this.shared);
    this.api = { ...api, range: () => range };
    api.track(() => ({ source: this.name, ...this.traffic, items: this.items && { ...this.items } }));
  }

  async *records(readContext: ReadContext, resumed?: Resumed): AsyncGenerator<Block, void> {
    const { api } = this;
    const token = resumed && this.unseal<StoredApiItemsToken>(resumed.bookmark as string);
    if (resumed && !token?.coverage) throw new StartOver(undefined);
    this.list = this.round?.list ?? (await ItemList.read(api, this.shared.shape, readContext));
    this.states = await ItemStates.load(api.sourceState(), this.shared);
    if (api.isSample) return yield* this.sample(readContext);
    if (api.side) await this.compareWithLive(api.side.liveState(), readContext);
    if (resumed) await this.resume(token!, resumed.stateDeltas as AsyncIterable<{ sealed: string }>);

    const starts = [...this.list.items.values()].filter((item) => this.isDue(item)).map((item) => this.startOf(item));
    this.items = { done: this.done.size, total: this.done.size + starts.length };
    const spool = new Spool(readContext.keepsOrigins);
    const runner = new ItemRunner(api, starts, readContext, spool, this.traffic);
    try {
      yield* this.blocksOf(runner, spool, readContext);
    } finally {
      await runner.close();
      await spool.close();
    }
    if (!this.hasReadAny && this.problems.count > 0) throw this.allFailed();
  }

  save(): { bookmark: string; stateDelta: Iterable<object> } {
    const { seal } = this.api;
    const stateDelta = this.unsaved.splice(0).flatMap((id) =>
      [...this.states.linesOf(id)].map((line) => {
        const delta: StoredApiItemDelta = { ...line, isDone: this.done.has(id), hasMore: this.steps.has(id) };
        return { sealed: seal.encrypt(JSON.stringify(delta)) };
      }),
    );
    return { bookmark: seal.encrypt(JSON.stringify(this.totals)), stateDelta };
  }

  outlives(failure: unknown): boolean {
    return failure instanceof HttpError;
  }

  result(): BatchResult {
    const { api, list, states } = this;
    const { skipped, added, ofNewItems, coverage } = this.totals;
    const { is_included, ...covered } = coverage;
    const range = api.range!();
    const window = api.hasWindow ? states.leadingWindow({ window_end: range!.window, ...this.shared }) : undefined;
    const position: ApiPosition = { ...covered, ...window, shape: list.shape };
    // An item with a cursor or window is remembered for good, so that it goes on from there if it returns.
    if (!movesOn(api) && list.problems.length === 0)
      for (const id of states.ids) if (!list.items.has(id)) states.delete(id);
    const ofList = this.round ? [] : list.problems;
    const { count } = this.problems;
    return {
      position,
      sourceState: states.toStore(position),
      skipped,
      added,
      missing: [...ofList, ...this.problems.all()],
      isUnfinished: ofList.length === 0 && count > 0 && count === this.unfinishedItems,
      hasMore: this.steps.size > 0,
      neverStored: ofNewItems,
      range: is_included ? { ...range, cursor: { ...range!.cursor!, is_included } } : range,
      movesOn: movesOn(api),
    };
  }

  afterCommit(): Promise<void> {
    if (this.steps.size > 0) this.nextRound = { list: this.list, steps: this.steps };
    return Promise.resolve();
  }

  private async *blocksOf(runner: ItemRunner, spool: Spool, readContext: ReadContext): AsyncGenerator<Block, void> {
    // Only records are worth a resume token. A poll that finds none then writes nothing.
    let itemsWithRecords = 0;
    let dueAt = Infinity;
    while (!runner.isDone) {
      const walk = await runner.next(dueAt - performance.now());
      if (walk) {
        const inferred = readContext.inferred;
        if (this.admit(walk, readContext) && walk.blocks.length > 0) {
          itemsWithRecords++;
          dueAt = Math.min(dueAt, performance.now() + RESUMABLE_EVERY.ms);
        } else {
          walk.discard(spool);
        }
        if (readContext.inferred !== inferred) runner.onNewSchema();
        for (const spooled of walk.blocks) yield await spool.take(spooled);
      }
      if (runner.isDone || (itemsWithRecords < RESUMABLE_EVERY.items && performance.now() < dueAt)) continue;
      const savedBefore = this.unsaved.length;
      yield { ...new BlockBuilder().take(), bookmark: true };
      itemsWithRecords = 0;
      // If the next item is slow, the offer is repeated until the items before it are saved.
      dueAt = this.unsaved.length === savedBefore ? performance.now() + RESUMABLE_EVERY.ms : Infinity;
    }
  }

  /** Takes note of an item's walk, and says whether its records go into the batch. */
  private admit(walk: ItemWalk, readContext: ReadContext): boolean {
    const { ending, failure, start } = walk;
    const { decoded } = walk.readContext;
    this.items!.done++;
    this.problems.notify(start.item, walk.notices, readContext.notify);
    if (!ending) {
      this.problems.add(start.item, toProblem(failure));
      return false;
    }
    this.hasReadAny = true;
    readContext.decoded += decoded;
    const [shortfall] = ending.missing;
    if (shortfall && !ending.movesOn) {
      // Nothing would keep the next run from storing these records again.
      this.totals.skipped += decoded;
      this.problems.add(start.item, { ...shortfall, message: `${shortfall.message}. Its records are skipped` });
      return false;
    }
    if (shortfall) this.problems.add(start.item, shortfall);
    if (decoded > 0) {
      readContext.inferred = walk.readContext.inferred;
      readContext.pinsApplied = walk.readContext.pinsApplied;
    }
    this.advance(walk, ending);
    return true;
  }

  private advance({ start, blocks, readContext }: ItemWalk, ending: ItemEnding): void {
    const { api, totals } = this;
    const { id } = start.item;
    this.states.set(id, { position: ending.position, rows: ending.rows });
    this.unsaved.push(id);
    if (ending.missing.length === 0) this.done.add(id);
    if (ending.isUnfinished) this.unfinishedItems++;
    if (ending.nextStep) this.steps.set(id, ending.nextStep);
    const { skipped, added = 0 } = ending;
    totals.skipped += skipped;
    if (added > 0) totals.added = (totals.added ?? 0) + added;
    if (this.liveIds?.has(id) === false) totals.ofNewItems += readContext.decoded + added - skipped;
    cover(totals.coverage, api, start, ending);
    if (api.hasWindow && blocks.length > 0) coverWindow(totals.coverage, ending);
  }

  private async resume(token: StoredApiItemsToken, deltas: AsyncIterable<{ sealed: string }>): Promise<void> {
    this.totals = token;
    this.hasReadAny = true;
    for await (const { sealed } of deltas) {
      const { isDone, hasMore, ...line } = this.unseal<StoredApiItemDelta>(sealed)!;
      this.states.resume(line);
      if (isDone) this.done.add(line.item);
      // This is a new poll, so the item goes on from its position, and not from an open window beyond it.
      if (hasMore) this.steps.set(line.item, {});
    }
  }

  private async compareWithLive(liveState: AsyncIterable<object>, { notify }: ReadContext): Promise<void> {
    const { items } = this.list;
    const liveIds = [...(await ItemStates.load(liveState, {})).ids];
    const unlisted = liveIds.filter((id) => !items.has(id)).length;
    const { isBackfill } = this.api.side!;
    // If a rebuild knows no item, they are identified in a new way, and nothing tells which of them are new.
    if (isBackfill || unlisted < liveIds.length) this.liveIds = new Set(liveIds);
    if (isBackfill && unlisted > 0 && !this.round)
      notify("API_ITEMS_UNLISTED", `The back-fill leaves out ${plural(unlisted, "item")} that the list no longer has.`);
  }

  /** An item that is new to a back-fill is left to the next run, which reads it from the back-fill's start. */
  private isDue({ id }: Item): boolean {
    if (this.done.has(id) || this.round?.steps.has(id) === false) return false;
    return !this.api.side?.isBackfill || this.liveIds!.has(id);
  }

  private startOf(item: Item): ItemStart {
    const state = this.states.get(item.id);
    const position = positionOfItem(this.api, this.shared, state);
    return { item, position, rows: state?.rows ?? [], step: this.round?.steps.get(item.id) };
  }

  private async *sample(readContext: ReadContext): AsyncGenerator<Block, void> {
    const notifyOf = ({ code, message, hint }: Problem): void =>
      readContext.notify(code, `A run would be partial: ${message}. ${hint}`);
    let shown = 0;
    for (const problem of this.list.problems) notifyOf(problem);
    for (const item of [...this.list.items.values()].slice(0, SAMPLED.tried)) {
      const walk = new ItemWalk(this.api, this.startOf(item), readContext);
      try {
        for await (const block of walk.sample()) {
          readContext.inferred = walk.readContext.inferred;
          readContext.pinsApplied = walk.readContext.pinsApplied;
          this.problems.notify(item, walk.notices, readContext.notify);
          walk.notices.clear();
          yield block;
        }
      } catch (error) {
        if (error instanceof HarvesterError) error.message = `${item.label}: ${error.message}`;
        throw error;
      }
      readContext.decoded += walk.readContext.decoded;
      if (walk.readContext.decoded > 0 && ++shown === SAMPLED.items) return;
    }
  }

  private allFailed(): HarvesterError {
    const { count } = this.problems;
    const { code, message, hint } = this.problems.all()[0]!;
    return new HarvesterError(code, count > 1 ? `all ${formatCount(count)} items failed; ${message}` : message, hint);
  }

  private unseal<T>(sealed: string): T | undefined {
    const json = this.api.seal.decrypt(sealed);
    return json === undefined ? undefined : (JSON.parse(json) as T);
  }
}
