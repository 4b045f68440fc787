import { randomInt } from "node:crypto";
import { addressOf, HttpError } from "../../clients/http/message.js";
import type { Secrets } from "../../clients/secrets.js";
import { type Block, BlockBuilder, type Reading, StartOver } from "../../formats/reading.js";
import type { ApiSource, Pagination } from "../../schema/api-source.js";
import { digest } from "../../schema/digest.js";
import { type Problem, toProblem } from "../../schema/problem.js";
import type { Seal } from "../../schema/seal.js";
import { UNIT_MS } from "../../schema/units.js";
import { plural } from "../../schema/words.js";
import type { Ending, FeedContext, Resumed, Stretch } from "../feed.js";
import { Ledger } from "../ledger.js";
import type { Connection } from "./calls.js";
import { type CursorRules, spellTime, timeCursor } from "./cursor.js";
import { overlap, type Page } from "./page.js";
import { type Asking, type Fetched, Pages } from "./pages.js";
import { isByNumber, isToldInBody } from "./pagination.js";
import { advanced, type ApiPosition, type Start, startOf } from "./position.js";
import { RequestBuilder, type Values } from "./request.js";
import { isAtOrAfter, type Sifted, Sifter } from "./sifter.js";
import { type Doubts, doubtsAbout } from "./signs.js";
import { conditionalHeaders, isSameReply, type Validators, validatorsOf } from "./unchanged.js";
import { newWalk, shortfallOf, type Walk } from "./walk.js";

/** What stays the same for all of a run's polls. */
export interface Api extends FeedContext {
  source: ApiSource;
  /** Where the first window starts. */
  windowStart: number;
  connection: Connection;
  secrets: Secrets;
  cursors?: CursorRules;
  hasWindow: boolean;
  seal: Seal;
}

/** All that a walk needs to go on from a page, but for its ledger. */
interface Place {
  /** Tells this walk's rows in the ledger from earlier ones. */
  number: number;
  walk: Walk;
  window: { start: string; end: string };
  /** By the server's clock. */
  startedAt?: number;
  sifted: Sifted;
  doubts?: Doubts;
  /** Whether a page had a record of the page before it. */
  overlaps?: boolean;
}

interface Memo {
  rows: string;
  pages?: string[];
}

/** One call of the API, with all its pages. */
export class Poll implements Stretch {
  readonly name: string;
  private readonly pagination: Pagination;
  private readonly position: ApiPosition;
  /** Whether the next poll asks only for what this one has not had. */
  private readonly movesOn: boolean;
  private start: Start = {};
  private place!: Place;
  private pages?: Pages;
  private ledger!: Ledger;
  private validators?: Validators;
  private isUnchanged = false;

  constructor(private readonly api: Api) {
    this.name = api.secrets.redact(addressOf(api.connection.home));
    this.pagination = api.source.pagination ?? { type: "none" };
    this.position = (api.position() as ApiPosition | undefined) ?? {};
    this.movesOn = api.cursors !== undefined || api.hasWindow;
    api.track(() => ({
      source: this.name,
      bytes_done: this.pages?.bytes ?? 0,
      requests: this.pages?.walk.requests ?? 0,
    }));
  }

  async *records(reading: Reading, resumed?: Resumed): AsyncGenerator<Block, void> {
    const { source, cursors, seal } = this.api;
    if (cursors) this.start = startOf(this.position, source.incremental!, cursors, reading.notify);
    const sealed = (resumed?.bookmark as string | undefined) ?? this.position.unfinished;
    const saved = sealed === undefined ? undefined : seal.open(sealed);
    if (saved !== undefined) {
      const place = JSON.parse(saved) as Place;
      try {
        return yield* this.walkFrom(place, reading, resumed);
      } catch (error) {
        // Cursors and links expire. The ledger keeps a new walk from repeating what the old one stored.
        if (this.pages?.walk !== place.walk || !isRefusal(error)) throw error;
        this.api.notify({
          code: "API_STARTED_OVER",
          message: `The walk could not go on from ${toProblem(error).message}. It started again.`,
        });
      }
    }
    if (resumed) throw new StartOver(undefined);
    yield* this.walkFrom(this.newPlace(), reading);
  }

  save(): { bookmark: string; memo: Memo } {
    const bookmark = this.api.seal.close(JSON.stringify({ ...this.place, walk: this.pages!.walk }));
    return { bookmark, memo: { rows: this.ledger.takeChanges(), pages: this.pages!.takeNotes() } };
  }

  outlives(failure: unknown): boolean {
    return failure instanceof HttpError;
  }

  ending(): Ending {
    const { api, position, place, movesOn, isUnchanged } = this;
    const { walk } = this.pages!;
    const { skipped } = place.sifted;
    if (isUnchanged)
      return { position: { ...position, validators: this.validators }, skipped, missing: [], isUnchanged };
    const shortfall = this.shortfall(walk);
    if (shortfall) {
      const next = {
        ...place,
        walk: { ...walk, requests: 0, end: undefined },
        sifted: { ...place.sifted, skipped: 0 },
      };
      const unfinished = movesOn && walk.end?.kind === "capped" ? api.seal.close(JSON.stringify(next)) : undefined;
      const memory = movesOn ? this.remembered(() => true) : null;
      const missing = [
        unfinished ? { ...shortfall, hint: `The next run or poll goes on from there. ${shortfall.hint}` } : shortfall,
      ];
      // The first window's start must stand too, or the next poll would choose a later one.
      const window_end = api.hasWindow ? place.window.start : position.window_end;
      return { position: { cursor: position.cursor, window_end, unfinished }, memory, skipped, missing, movesOn };
    }
    const { highest } = place.sifted;
    const { cursor, floor } = api.cursors
      ? advanced(this.start, highest === undefined ? undefined : api.cursors.read(highest), api.cursors)
      : ({} as Start);
    const next: ApiPosition = {
      cursor: cursor
        ? { path: api.source.incremental!.cursor_path, value: cursor.leaf, floor: floor!.leaf }
        : position.cursor,
      window_end: api.hasWindow ? place.window.end : position.window_end,
      // An unchanged first page says nothing of later ones.
      validators:
        walk.pages === 1 && (walk.records === 0 || isToldInBody(this.pagination)) ? this.validators : undefined,
    };
    const isSameMemory = walk.records === skipped && cursor?.leaf === this.start.cursor?.leaf && !position.unfinished;
    const memory = !api.cursors
      ? null
      : isSameMemory
        ? undefined
        : this.remembered((mark) => !floor || isAtOrAfter(mark, floor));
    return { position: next, memory, skipped, missing: [], movesOn };
  }

  private newPlace(): Place {
    const now = this.api.clock.now().getTime();
    const start = this.position.window_end ?? wholeSeconds(this.api.windowStart);
    return {
      number: randomInt(1, 2 ** 32),
      walk: newWalk(this.pagination),
      window: { start, end: [start, wholeSeconds(now)].sort()[1]! },
      sifted: { skipped: 0, distinct: 0, changed: 0, found: [] },
    };
  }

  private async *walkFrom(place: Place, reading: Reading, resumed?: Resumed): AsyncGenerator<Block, void> {
    const { api, pagination } = this;
    const pages = new Pages(api, pagination, this.asking(place), place.walk);
    [this.place, this.pages, this.ledger] = [place, pages, new Ledger(place.number)];
    for (const memos of [this.movesOn ? api.memory() : [], resumed?.memos ?? []]) {
      for await (const memo of memos as AsyncIterable<Memo>) {
        this.ledger.load(memo.rows);
        pages.note(memo.pages ?? []);
      }
    }
    pages.takeNotes();
    const needsSifting = this.movesOn || api.config.key || pagination.type === "keyset";
    const sifter = new Sifter(
      api.config,
      api.source,
      { ledger: this.ledger, cursors: api.cursors, floor: this.start.floor },
      place.sifted,
    );

    let before: Page | undefined;
    for await (const fetched of pages.read(reading)) {
      if (!api.config.key && pagination.type !== "keyset") place.overlaps ||= before && overlap(before, fetched.page);
      before = fetched.page;
      if (pages.walk.pages === 1) this.inspectFirst(fetched);
      if (!needsSifting) place.sifted.distinct += fetched.page.count;
      yield* needsSifting ? sifter.sift(fetched, this.unsafeFrom(pages.walk)) : fetched.page.blocks;
      if (api.isSample) return;
      if (!pages.walk.end) yield { ...new BlockBuilder().take(), bookmark: true };
    }
    this.reportDoubts(reading);
  }

  private asking({ window }: Place): Asking {
    const { source, config, secrets, seal } = this.api;
    const { floor } = this.start;
    const { param, param_format } = source.incremental ?? {};
    const values: Values = ({ name, argument }) =>
      name === "cursor"
        ? floor && spellTime(floor, argument ?? param_format)
        : spellTime(timeCursor(name === "window.start" ? window.start : window.end), argument);
    const since = param && floor ? [{ name: param, value: values({ name: "cursor" })! }] : [];
    const spares = source.mode === "polling" && (!config.enrich || this.movesOn) && !this.api.hasWindow;
    const asked = spares
      ? digest([seal.name, floor?.leaf, source.columns, config.fields, config.contract, config.output])
      : "";
    const last = spares && this.position.validators?.request === asked ? this.position.validators : undefined;
    return {
      request: (params) => {
        const request = new RequestBuilder(secrets, values).build(source, [...since, ...params]);
        const isConditional = last && request.method === "GET" && this.pages!.walk.pages === 0;
        return isConditional ? { ...request, headers: { ...request.headers, ...conditionalHeaders(last) } } : request;
      },
      isUnchanged: (reply) => {
        this.validators = reply.status === 304 ? last : spares ? validatorsOf(reply, asked) : undefined;
        return (this.isUnchanged = last !== undefined && isSameReply(last, this.validators));
      },
    };
  }

  private inspectFirst({ reply, page }: Fetched): void {
    const { source, clock } = this.api;
    this.place.startedAt = Date.parse(reply.headers.date ?? "") || clock.now().getTime();
    this.place.doubts = doubtsAbout(reply, page.count, source);
  }

  /**
   * A record on an earlier page may change during the walk, so a later page's time from the walk itself must not become
   * the cursor. Nor must one far in the future, which would hide everything until then.
   */
  private unsafeFrom({ pages }: Walk): number {
    return this.place.startedAt! + (pages > 1 ? 0 : UNIT_MS.d);
  }

  private shortfall(walk: Walk): Problem | undefined {
    const { sifted, doubts } = this.place;
    const known = shortfallOf(walk, this.pagination, sifted);
    if (known || walk.pages > 1 || !doubts?.more) return known;
    const hint =
      'Set source.pagination; `harvester init URL` drafts it. To take one page only, set it to {"type": "none"}.';
    return { code: "API_MORE_PAGES", message: `only one page was read, and ${doubts.more}`, hint };
  }

  private reportDoubts({ notify }: Reading): void {
    const { sifted, doubts, overlaps } = this.place;
    const { pages, end, records } = this.pages!.walk;
    if (doubts?.unread && pages === 1) notify("API_PATH_NOT_FOUND", doubts.unread);
    if (doubts?.total && doubts.total.count > sifted.distinct && pages > 1 && end?.kind === "done") {
      const { path, count } = doubts.total;
      notify(
        "API_TOTAL_UNCHECKED",
        `${plural(sifted.distinct, "record")} came, and ${path} says ${count}. If that is their total, set pagination.total_path, and check pagination.start.`,
      );
    }
    const hasRepeats = records > sifted.distinct + sifted.changed && isByNumber(this.pagination);
    if ((overlaps || hasRepeats) && !(this.api.config.key && this.pagination.total_path)) {
      notify(
        "API_PAGES_OVERLAP",
        "Records came on more than one page. Unless they may be equal, the order changed during the walk, and others may be missing. Set key and total_path to have that checked.",
      );
    }
  }

  private *remembered(keeps: (mark: number) => boolean): Generator<Memo> {
    for (const rows of this.ledger.lines(keeps)) yield { rows };
  }
}

function wholeSeconds(time: number): string {
  return new Date(time).toISOString().replace(/\.\d+/, "");
}

/** The server understood the request, and will not answer it however often it is asked. */
function isRefusal(error: unknown): boolean {
  return error instanceof HttpError && !error.facts.isTransient && /^(HTTP_STATUS|API_ERROR)$/.test(error.code);
}
