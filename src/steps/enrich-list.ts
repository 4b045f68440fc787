import type { HttpClient } from "../clients/http/client.js";
import { HttpError } from "../clients/http/message.js";
import type { SpooledReply } from "../clients/http/reply-body.js";
import { doubtAboutEmpty } from "../clients/replies/empty-reply.js";
import { doubtsAbout, lastWordOf } from "../clients/replies/more-pages.js";
import { NextLinks, reportRedirect } from "../clients/replies/next-link.js";
import { plainReadContext } from "../clients/replies/page.js";
import { type Fetched, PageWalk } from "../clients/replies/page-walk.js";
import { isByNumber, pageRequest, withKeptParams } from "../clients/replies/pagination.js";
import { newPaginationState } from "../clients/replies/pagination-state.js";
import { cutShortSearch, errorsBesideData, type Redact } from "../clients/replies/reply-errors.js";
import { type Findings, shortfallOf } from "../clients/replies/verdict.js";
import { SECRET_IN_DATA } from "../clients/secrets.js";
import type { Context } from "../clients/session/context.js";
import type { HttpSession } from "../clients/session/http-session.js";
import { RequestBuilder } from "../clients/session/request.js";
import { linesOf } from "../formats/ascii.js";
import { firstKeysOf } from "../formats/json/cursor.js";
import { parseTree } from "../formats/json/tree.js";
import type { Notify, ReadContext } from "../formats/read-context.js";
import { LIMITS, MIB } from "../lib/limits.js";
import { codeOf, HarvesterError } from "../lib/problem.js";
import type { Config } from "../schema/config/config.js";
import type { ApiSource, Pagination } from "../schema/sources/api.js";
import type { RequestValues } from "../storage/enrich-health.js";

/** Other notices, such as those of drift, would compare only the pages of one record. */
const NOTICES = ["API_QUERY_DROPPED", SECRET_IN_DATA.code];

/** Gives the function that reads all pages of a record's detail as one list. It throws unless that list is complete. */
export function listFetcher(
  { enrich }: Config,
  httpSession: HttpSession,
  context: Context,
): (values: RequestValues, attempts?: number) => Promise<string> {
  const { call, client, home } = httpSession.enrich!;
  const { secrets } = httpSession;
  const source: ApiSource = { ...enrich!, ...call, type: "api" };
  const untold = new Set(NOTICES);
  const notify: Notify = (code, message) => {
    if (untold.delete(code)) context.notify({ code, message: secrets.redact(`enrich: ${message}`) });
  };
  return async (values, attempts) => {
    const builder = new RequestBuilder(secrets, ({ name }) => parseTree(values[name]!), home);
    const pages = new DetailPages(source, httpSession, builder, { call: (request) => client.call(request, attempts) });
    try {
      return await pages.list({ ...plainReadContext(source), notify });
    } catch (error) {
      throw codeOf(error) === "RECORDS_PATH_NOT_FOUND" ? withoutList(error as HarvesterError) : error;
    }
  };
}

/** The walk through the pages of one record's detail. */
class DetailPages extends PageWalk {
  private readonly links: NextLinks;

  constructor(
    private readonly call: ApiSource,
    private readonly session: HttpSession,
    private readonly builder: RequestBuilder,
    private readonly client: Pick<HttpClient, "call">,
  ) {
    const pagination = call.pagination ?? { type: "none" };
    super(call, session, pagination, newPaginationState(pagination));
    this.links = new NextLinks(client);
  }

  async list(readContext: ReadContext): Promise<string> {
    const { call, pagination } = this;
    const items = new Items(pagination);
    const findings: Omit<Findings, "sifted"> = {};
    for await (const fetched of this.read(readContext)) {
      const { reply, page } = fetched;
      checkPage(fetched, call, this.session.secrets.redact);
      if (this.walk.pages === 1) findings.doubts = doubtsAbout(reply, page.count, call);
      else if (this.walk.end) findings.lastWord = lastWordOf(reply, page.count, call);
      await items.add(fetched);
    }
    const shortfall = shortfallOf(this.walk, pagination, {
      ...findings,
      sifted: { distinct: items.count, changed: 0 },
    });
    if (shortfall) throw incomplete(`${shortfall.message}. ${shortfall.hint.replaceAll("source.", "enrich.")}`);
    if (findings.doubts?.unread && this.walk.pages === 1) throw incomplete(findings.doubts.unread);
    return items.toJson();
  }

  protected async fetch(readContext: ReadContext): Promise<Fetched> {
    const { pagination, walk } = this;
    const { url, params } = pageRequest(pagination, walk.token);
    const request = withKeptParams(this.builder.build(this.call, params), pagination, walk.token);
    const read = (answer: SpooledReply): Promise<Fetched> => {
      this.hold(answer);
      return this.readText(answer, readContext);
    };
    const isAstray = (fetched: Fetched): boolean => this.isAstray(fetched);
    if (url) return this.links.follow(url, request, { read, isAstray }, readContext.notify);
    const answer = await this.client.call(request);
    reportRedirect(request, answer, readContext.notify);
    return read(answer);
  }
}

/** The items of one list so far, as JSON. */
class Items {
  private readonly items: string[] = [];
  /** For pages that can shift: the items of the earlier ones. */
  private readonly earlier = new Set<string>();
  private bytes = 0;

  constructor(private readonly pagination: Pagination) {}

  get count(): number {
    return this.items.length;
  }

  async add({ page }: Fetched): Promise<void> {
    const { items, pagination } = this;
    const start = items.length;
    for await (const { lines, rejects } of page.blocks()) {
      if (rejects[0]) throw incomplete(`an item cannot be read: ${rejects[0].reason}`);
      this.bytes += lines.length;
      if (this.bytes > LIMITS.recordBytes) throw tooLarge();
      for (const item of linesOf(lines)) items.push(item);
    }
    // Some APIs start a page with the item that it was to start after.
    if (pagination.type === "keyset" && start > 0 && items[start] === items[start - 1]) items.splice(start, 1);
    if (!isByNumber(pagination)) return;
    const added = items.slice(start);
    if (added.some((item) => this.earlier.has(item) && hasId(item)))
      throw incomplete("an item came on two pages, so they have shifted and may have passed over another");
    for (const item of added) this.earlier.add(item);
  }

  toJson(): string {
    return `[${this.items.join(",")}]`;
  }
}

/** Items without an id may rightly be equal. */
function hasId(item: string): boolean {
  return firstKeysOf(Buffer.from(item), LIMITS.columns).some((key) => /^[@_]?(id|uuid|guid)$/i.test(key));
}

/** Throws for a page that has errors beside its items, or has none for an unclear reason. Either may be an outage. */
function checkPage({ reply, page, followsLastPage }: Fetched, call: ApiSource, redact: Redact): void {
  if (call.error_path !== undefined) return;
  const flaw =
    page.count > 0
      ? errorsBesideData(reply, call.records_path, redact)
      : (cutShortSearch(reply, redact) ??
        doubtAboutEmpty(reply, page, call, { replaces: false, followsLastPage }, redact));
  if (flaw)
    throw new HttpError("API_ERROR", flaw.message, "If this is data, set enrich.error_path to where real errors are.");
}

function incomplete(reason: string): HarvesterError {
  return new HarvesterError("API_MORE_PAGES", `the list may be incomplete: ${reason}`, "");
}

function tooLarge(): HarvesterError {
  const message = `the list is larger than the limit of ${LIMITS.recordBytes / MIB} MiB. Read its items with source.for_each`;
  return new HarvesterError("RECORD_TOO_LARGE", message, "");
}

/** A reject has no hint, so its reason names the keys. */
function withoutList({ code, message }: HarvesterError): HarvesterError {
  const advice = "Correct enrich.records_path, or set enrich.empty_when if this means no items";
  return new HarvesterError(code, `${message}. ${advice}`, "");
}
