import { randomInt } from "node:crypto";
import { Readable } from "node:stream";
import { finished } from "node:stream/promises";
import { addressOf, HttpError } from "../../clients/http/message.js";
import { doubtAboutEmpty } from "../../clients/replies/empty-reply.js";
import { doubtsAbout, lastWordOf } from "../../clients/replies/more-pages.js";
import type { Page } from "../../clients/replies/page.js";
import { newPaginationState, type PaginationState } from "../../clients/replies/pagination-state.js";
import { cutShortSearch, errorsBesideData } from "../../clients/replies/reply-errors.js";
import { checkShape, knownShape, type ReplyShape, SHAPE_HINT, shapeWith } from "../../clients/replies/shape.js";
import { statusesIn, withStatuses } from "../../clients/replies/statuses.js";
import { reportDoubts, shortfallOf } from "../../clients/replies/verdict.js";
import { type Block, BlockBuilder, type Notify, type ReadContext, StartOver } from "../../formats/read-context.js";
import { toProblem } from "../../lib/problem.js";
import { UNIT_MS } from "../../lib/units.js";
import { namesElements } from "../../schema/config/element-key.js";
import type { Pagination } from "../../schema/sources/api.js";
import type { StoredApiPosition, StoredApiResumeToken, StoredApiStateLine } from "../../schema/stored/api.js";
import type { SameShape } from "../../schema/stored/same-shape.js";
import { CommitLog } from "../../storage/log/commit-log.js";
import { DedupeIndex } from "../dedupe-index.js";
import type { BatchResult, Resumed, SourceBatch } from "../stream-source.js";
import { type ApiContext, movesOn, type NextStep } from "./api-context.js";
import { identitiesOf, type Identity } from "./deduplicator.js";
import { type FilteredPage, IncrementalFilter } from "./incremental-filter.js";
import { overlap } from "./overlap.js";
import { type Fetched, Pages } from "./pages.js";
import { PollRequests } from "./poll-requests.js";
import { resultOf } from "./poll-result.js";
import { type ApiPosition, type PollProgress, type Start, startOf, type Window } from "./position.js";
import { dedupeScopeOf, nextWindow, offsetOf, stepAfter } from "./window.js";

/** One poll of the API, with all its pages, as one batch. */
export class Poll implements SourceBatch {
  readonly name: string;
  isCommitted = false;
  /** Set by `result` if the poll has more windows. */
  nextStep?: NextStep;
  private readonly pagination: Pagination;
  private readonly position: ApiPosition;
  private readonly movesOn: boolean;
  private readonly identities: Identity[];
  private start: Start = {};
  private place!: PollProgress;
  private replacesList = false;
  private pages?: Pages;
  private dedupeIndex!: DedupeIndex;
  private pollRequests!: PollRequests;

  constructor(private readonly api: ApiContext) {
    this.name = api.secrets.redact(addressOf(api.connection.home));
    this.pagination = api.source.pagination ?? { type: "none" };
    this.position = (api.position() as SameShape<StoredApiPosition, ApiPosition> | undefined) ?? {};
    this.movesOn = movesOn(api);
    this.identities = identitiesOf(api.config, this.movesOn ? this.position.identities : []);
    api.track(() => ({
      source: this.name,
      bytes_done: this.pages?.bytes ?? 0,
      requests: this.pages?.walk.requests ?? 0,
      window: api.hasWindow && this.pages ? { start: this.place.window.start, end: this.place.window.end } : undefined,
    }));
  }

  async *records(readContext: ReadContext, resumed?: Resumed): AsyncGenerator<Block, void> {
    const { source, cursors, seal } = this.api;
    if (cursors) this.start = startOf(this.position, source.incremental!, cursors, readContext.notify);
    this.replacesList = await this.replacesListOfNoShape();
    const sealed = (resumed?.bookmark as string | undefined) ?? this.position.unfinished;
    const saved = sealed === undefined ? undefined : seal.decrypt(sealed);
    const place = saved === undefined ? saved : (JSON.parse(saved) as SameShape<StoredApiResumeToken, PollProgress>);
    if (place && this.isOfThisWindow(place)) {
      try {
        return yield* this.walkFrom(place, readContext, resumed);
      } catch (error) {
        // Page cursors and links expire, so start over. The dedupe index keeps stored records from being written again.
        if (this.pages?.walk !== place.walk || !isRefusal(error)) throw error;
        this.api.notify({
          code: "API_STARTED_OVER",
          message: `The walk could not go on from ${toProblem(error).message}. It started again.`,
        });
      }
    }
    if (resumed) throw new StartOver(undefined);
    yield* this.walkFrom(this.newPlace(), readContext);
  }

  save(): { bookmark: string; stateDelta: Iterable<StoredApiStateLine> } {
    const bookmark = this.api.seal.encrypt(JSON.stringify({ ...this.place, walk: this.pages!.walk }));
    return { bookmark, stateDelta: this.takeStateDelta() };
  }

  private *takeStateDelta(): Generator<StoredApiStateLine> {
    yield { rows: "", pages: this.pages!.takeNotes() };
    for (const rows of this.dedupeIndex.takeChanges()) yield { rows };
  }

  outlives(failure: unknown): boolean {
    return failure instanceof HttpError;
  }

  result(): BatchResult {
    const { api, pagination, position, start, identities, dedupeIndex, shape } = this;
    const { isUnchanged, validators } = this.pollRequests;
    const { skipped } = this.place.sifted;
    if (isUnchanged) return { position: { ...position, validators }, skipped, missing: [], isUnchanged };
    const place = { ...this.place, walk: this.pages!.walk };
    const before = position;
    const result = resultOf({ api, pagination, before, start, place, identities, dedupeIndex, shape, validators });
    this.nextStep = result.hasMore ? stepAfter(api, before, place.window) : undefined;
    return result;
  }

  get window(): Window {
    return this.place.window;
  }

  afterCommit(): Promise<void> {
    this.isCommitted = true;
    return Promise.resolve();
  }

  /** A poll starts at the position, even if the last one stopped in an open window beyond it. */
  private isOfThisWindow({ window }: PollProgress): boolean {
    const start = this.api.step?.from ?? this.position.window_end;
    return !this.api.hasWindow || start === undefined || start === window.start;
  }

  private newPlace(): PollProgress {
    return {
      number: randomInt(1, 2 ** 32),
      walk: newPaginationState(this.pagination),
      window: nextWindow(this.api, this.position),
      sifted: noTotals(),
    };
  }

  private async *walkFrom(
    place: PollProgress,
    readContext: ReadContext,
    resumed?: Resumed,
  ): AsyncGenerator<Block, void> {
    const { api, pagination } = this;
    this.pollRequests = new PollRequests(api, this.start.floor, place.window, this.position.validators);
    const pages = new Pages(api, pagination, this.pollRequests, place.walk);
    this.place = place;
    this.pages = pages;
    this.dedupeIndex = new DedupeIndex(place.number);
    for (const stateDeltas of [this.movesOn ? api.sourceState() : [], resumed?.stateDeltas ?? []]) {
      for await (const stateDelta of stateDeltas as AsyncIterable<StoredApiStateLine>) {
        // The state that another type of source left behind has no rows.
        this.dedupeIndex.load(stateDelta.rows ?? "");
        pages.note(stateDelta.pages ?? []);
      }
    }
    pages.takeNotes();
    const needsSifting = this.movesOn || api.config.key || pagination.type === "keyset";
    const incrementalFilter = this.newFilter(this.dedupeIndex, place.sifted, readContext);

    let before: Page | undefined;
    for await (const fetched of pages.read(readContext)) {
      if (!api.config.key && pagination.type !== "keyset")
        place.overlaps ||= before && (await overlap(before, fetched.page));
      before = fetched.page;
      this.inspect(fetched, readContext.notify);
      if (pages.walk.pages === 1) this.inspectFirst(fetched);
      else if (pages.walk.end) place.lastWord = lastWordOf(fetched.reply, fetched.page.count, api.source);
      if (!needsSifting) place.sifted.distinct += fetched.page.count;
      if (api.isSample) return yield* this.sample(fetched, needsSifting ? incrementalFilter : undefined, readContext);
      yield* needsSifting ? incrementalFilter.filter(fetched, this.unsafeFrom(pages.walk)) : fetched.page.blocks();
      if (!pages.walk.end) yield { ...new BlockBuilder().take(), bookmark: true };
    }
    reportDoubts(pages.walk, api.config, place, readContext.notify);
  }

  private newFilter(
    dedupeIndex: DedupeIndex,
    totals: FilteredPage,
    { tuning, notify }: ReadContext,
  ): IncrementalFilter {
    const { api, identities, start } = this;
    const { window } = this.place;
    const scope = dedupeScopeOf(api, this.position, window);
    const { key, explode } = identities[0]!;
    const comparesElements = explode !== undefined && (this.movesOn || namesElements(key, explode));
    const rules = {
      dedupeIndex,
      identities: identities.map((identity) => ({ ...identity, scope })),
      unplacedMark: api.hasWindow && !api.cursors ? Date.parse(window.end) : undefined,
      cursors: api.cursors,
      floor: start.floor,
      end: api.side?.end?.cursor,
      fastPath: tuning.fastPath,
      elements: comparesElements
        ? { isWindowOpen: window.openAt !== undefined || this.position.asked_until !== undefined, notify }
        : undefined,
    };
    return new IncrementalFilter(api.source, rules, totals);
  }

  /**
   * Whether this poll would replace records that came as a list but have no stored shape. More records than files shows
   * that the API returned a list.
   */
  private async replacesListOfNoShape(): Promise<boolean> {
    const { config, store, item } = this.api;
    if (item) return false;
    if (config.output?.mode !== "replace" || this.position.shape || this.api.position() === undefined) return false;
    const totals = (await CommitLog.open(store, config.id)).state.feed?.totals;
    return totals !== undefined && totals.records > totals.files;
  }

  private get shape(): ReplyShape | undefined {
    return this.place.shape ?? knownShape(this.position.shape, this.api.source);
  }

  /** Throws for a page that is not data, and sets `place.flaw` for a page whose data may be incomplete. */
  private inspect({ reply, page, followsLastPage }: Fetched, notify: Notify): void {
    const { place, shape: known } = this;
    const { source, config, secrets } = this.api;
    const { redact } = secrets;
    const checksShape = source.check_shape ?? true;
    const replaces = config.output?.mode === "replace" && !place.shape && this.api.position() !== undefined;
    const rules = { known, replaces, replacesList: this.replacesList, followsLastPage };
    if (page.count === 0) {
      if (source.error_path === undefined) place.flaw ??= cutShortSearch(reply, redact);
      if (checksShape) place.flaw ??= doubtAboutEmpty(reply, page, source, rules, redact);
      return;
    }
    const change = checksShape ? checkShape(reply, page, source, rules) : undefined;
    const errors = source.error_path === undefined ? errorsBesideData(reply, source.records_path, redact) : undefined;
    place.flaw ??= errors;
    if (change && this.api.hasWindow) {
      // The reply may be a status message instead of the window's data, so its shape must not be inferred from it.
      const hint = `It is stored, and the next run or poll asks for its window again. ${SHAPE_HINT}`;
      place.flaw ??= { code: "API_REPLY_UNCLEAR", message: change, hint };
      return;
    }
    if (change) notify("DRIFT_SHAPE", `The record is stored, though ${change}.`);
    const shape = place.shape ?? shapeWith(known, reply, page, source);
    const statuses = errors || shape.isWhole ? [] : statusesIn(reply, source.records_path);
    place.shape = { ...shape, statuses: withStatuses(shape.statuses, statuses) };
  }

  /** A preview has no final state such as "partial", so a problem that would make a run partial becomes a notice. */
  private async *sample(
    fetched: Fetched,
    filter: IncrementalFilter | undefined,
    readContext: ReadContext,
  ): AsyncGenerator<Block, void> {
    const { walk } = this.pages!;
    const { notify } = readContext;
    const unsafeFrom = this.unsafeFrom(walk);
    // A preview may stop at any block, so the distinct records are counted in a pass of their own.
    if (filter) await finished(Readable.from(filter.filter(fetched, unsafeFrom)).resume());
    const problem = walk.end?.kind === "done" ? shortfallOf(walk, this.pagination, this.place) : this.place.flaw;
    if (problem) notify(problem.code, `A run would be partial: ${problem.message}. ${problem.hint}`);
    yield* filter
      ? this.newFilter(new DedupeIndex(this.place.number), noTotals(), readContext).filter(fetched, unsafeFrom)
      : fetched.page.blocks();
  }

  private inspectFirst({ reply, page }: Fetched): void {
    const { source, clock } = this.api;
    this.place.startedAt = Date.parse(reply.headers.date ?? "") || clock.now().getTime();
    this.place.doubts = doubtsAbout(reply, page.count, source);
  }

  /**
   * The time from which a record's timestamp must not become the cursor. After page 1 that is the poll's start, since a
   * record on an earlier page may have changed meanwhile. On page 1 it is a day later, since a cursor far in the future
   * would hide every record until then. If windows reach ahead, it is always the poll's start, since records for
   * an earlier time may yet be published.
   */
  private unsafeFrom({ pages }: PaginationState): number {
    const startedAt = this.place.startedAt!;
    if (offsetOf(this.api) > 0) return Math.min(startedAt, this.api.polledAt);
    return startedAt + (pages > 1 ? 0 : UNIT_MS.d);
  }
}

function noTotals(): FilteredPage {
  return { skipped: 0, distinct: 0, changed: 0, found: [] };
}

/** Whether the error is a permanent refusal: the server understood the request, and a retry will not help. */
function isRefusal(error: unknown): boolean {
  return error instanceof HttpError && !error.isTransient && /^(HTTP_STATUS|API_ERROR|EXPORT_FAILED)$/.test(error.code);
}
