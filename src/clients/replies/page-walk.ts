import { hash } from "node:crypto";
import type { ReadContext } from "../../formats/read-context.js";
import { codeOf, HarvesterError } from "../../lib/problem.js";
import type { ApiSource, Pagination } from "../../schema/sources/api.js";
import { HttpError } from "../http/message.js";
import { release, type SpooledReply } from "../http/reply-body.js";
import { HIDDEN } from "../secret-spellings.js";
import { SECRET_IN_DATA } from "../secrets.js";
import { Envelope, envelopeOf } from "../session/envelope.js";
import type { HttpSession } from "../session/http-session.js";
import { Conditions } from "./conditions.js";
import { type Page, readPage } from "./page.js";
import { namesNextPage, nextPage, type PageToken, replyPathsOf } from "./pagination.js";
import { afterPage, afterRepeat, isPastLastPage, type PaginationState, seemsAtEnd } from "./pagination-state.js";
import { checkEmptyPage, checkErrorPath, checkUsualSigns, holdsNoData } from "./reply-errors.js";
import { statusesInPlaceOfData } from "./statuses.js";

export interface Fetched {
  page: Page;
  reply: Envelope;
  /** The reply before its secrets were hidden, since a link or cursor may need them. */
  unredacted: Envelope;
  /** The page token that requested this page. */
  token: PageToken;
  /** Whether the page before it seemed to be the last. */
  followsLastPage: boolean;
}

/** Parses one page after another, until pagination ends. A subclass says how a page is asked for. */
export abstract class PageWalk {
  bytes = 0;
  /** Digests of the pages read and of the tokens asked for. */
  private readonly seen = new Set<string>();
  private unsaved: string[] = [];
  /** After a page of JSON Lines, a page with one object is a list too, whatever its Content-Type. */
  private hasMetLines = false;
  /** The replies that have not been released, the oldest first. */
  private readonly answers: SpooledReply[] = [];
  private readonly conditions: Conditions;

  constructor(
    private readonly source: ApiSource,
    private readonly httpSession: HttpSession,
    protected readonly pagination: Pagination,
    public walk: PaginationState,
  ) {
    this.conditions = new Conditions(source, httpSession);
  }

  /** Asks for the page at `walk.token`. Undefined ends the walk. */
  protected abstract fetch(readContext: ReadContext): Promise<Fetched | undefined>;

  /** A page can be read until the one after the next is asked for. */
  async *read(readContext: ReadContext): AsyncGenerator<Fetched> {
    try {
      for await (const fetched of this.walkPages(readContext)) {
        yield fetched;
        await this.releaseAllBut(1);
      }
    } finally {
      await this.releaseAllBut(0);
    }
  }

  note(digests: string[]): void {
    for (const digest of digests) this.seen.add(digest);
    this.unsaved.push(...digests);
  }

  takeNotes(): string[] {
    return this.unsaved.splice(0);
  }

  /** Takes over a reply, to release it in its turn. */
  protected hold(answer: SpooledReply): void {
    this.answers.push(answer);
    this.bytes += answer.body.size;
  }

  /** Whether a link has led back to an earlier page, or to a reply that has a status instead of records. */
  protected isAstray({ page, unredacted: reply, token }: Fetched): boolean {
    if (page.count === 0) return statusesInPlaceOfData(reply, this.source.records_path).length > 0;
    const step = nextPage(this.pagination, token, { ...page, reply });
    return this.seen.has(page.digest) || (step.kind === "next" && step.token === token);
  }

  /** Reads a reply in JSON, XML or CSV. Throws if it is an error. */
  protected async readText(answer: SpooledReply, readContext: ReadContext): Promise<Fetched> {
    const { source, conditions } = this;
    const paths = [source.error_path, ...replyPathsOf(this.pagination)];
    const expected = { ...source, paths, earlierEncoding: readContext.inferred.encoding };
    const reply = await envelopeOf(answer, expected, readContext.notify).catch(async (error: unknown) => {
      if (codeOf(error) === "FORMAT_MISMATCH" && (await conditions.meansNoData(answer))) return undefined;
      throw error;
    });
    if (!reply) return this.emptyPage(answer, readContext);
    const { unredactedBody } = answer;
    const unredacted = unredactedBody ? await envelopeOf({ ...answer, body: unredactedBody }, expected) : reply;
    if (await conditions.meansNoData(answer, reply))
      return { ...(await this.emptyPage(answer, readContext)), unredacted };

    reply.isLines ||= this.hasMetLines;
    const { redact } = this.httpSession.secrets;
    checkErrorPath(reply, source.error_path, redact);
    if (reply.text && source.format !== undefined && source.format !== reply.format) {
      checkUsualSigns(reply, redact);
      throw new HarvesterError(
        "FORMAT_MISMATCH",
        `the reply is text, not ${source.format}`,
        "Check the URL and source.format.",
      );
    }
    const number = this.walk.pages + 1;
    const page = await readPage(reply, answer.status, number, source, readContext).catch((error: unknown) => {
      const lacksList = codeOf(error) === "RECORDS_PATH_NOT_FOUND";
      if (lacksList && source.error_path === undefined && holdsNoData(reply)) checkUsualSigns(reply, redact);
      throw error;
    });
    this.hasMetLines ||= reply.traits.lines !== undefined && !reply.document && page.count > 1;
    if (page.count === 0) checkEmptyPage(reply, source, redact);
    if (unredactedBody && (await hasHiddenSecret(page)))
      readContext.notify(SECRET_IN_DATA.code, SECRET_IN_DATA.message);
    return this.fetched(page, reply, unredacted);
  }

  protected fetched(page: Page, reply: Envelope, unredacted = reply): Fetched {
    const { walk, pagination } = this;
    return { reply, unredacted, token: walk.token, page, followsLastPage: seemsAtEnd(walk, pagination) };
  }

  private async releaseAllBut(count: number): Promise<void> {
    for (const answer of this.answers.splice(0, this.answers.length - count)) await release(answer);
  }

  private async *walkPages(readContext: ReadContext): AsyncGenerator<Fetched> {
    const { pagination } = this;
    while (!this.walk.end) {
      const { token } = this.walk;
      let fetched: Fetched | undefined;
      try {
        fetched = await this.fetch(readContext).catch((error: unknown) => this.emptyPageIn(error, readContext));
      } catch (error) {
        if (!(error instanceof HttpError && isPastLastPage(this.walk, pagination, error.facts.status)))
          throw onPage(error, this.walk);
      }
      if (!fetched) return void (this.walk = { ...this.walk, end: { kind: "done" } });
      const { page, unredacted: reply } = fetched;
      if (page.count > 0 && this.seen.has(page.digest)) return void (this.walk = afterRepeat(this.walk, pagination));
      this.note([page.digest, digestOf(token ?? "")]);
      this.walk = afterPage(this.walk, pagination, { ...page, reply }, (next) => this.seen.has(digestOf(next)));
      readContext.decoded += page.decoded;
      yield fetched;
    }
  }

  /** Throws the error again, unless `empty_when` says that its reply means "no data". */
  private async emptyPageIn(error: unknown, readContext: ReadContext): Promise<Fetched> {
    // A cursor or link that has expired is refused with the same statuses.
    const isPromised = this.walk.pages > 0 && namesNextPage(this.pagination);
    const answer = isPromised ? undefined : await this.conditions.noDataIn(error);
    if (!answer) throw error;
    return this.emptyPage(answer, readContext);
  }

  /** Stands for a reply that means "no data", as a 204 does. Its words are searched for no sign of an error. */
  private async emptyPage(answer: SpooledReply, readContext: ReadContext): Promise<Fetched> {
    const reply = new Envelope(answer, "json");
    return this.fetched(await readPage(reply, 204, this.walk.pages + 1, this.source, readContext), reply);
  }
}

async function hasHiddenSecret(page: Page): Promise<boolean> {
  for await (const { lines } of page.blocks()) if (lines.includes(HIDDEN)) return true;
  return false;
}

function digestOf(token: string): string {
  return hash("sha256", token, "base64url").slice(0, 22);
}

function onPage(error: unknown, { pages, endsShort, looksLast }: PaginationState): unknown {
  if (!(error instanceof HarvesterError) || pages === 0) return error;
  error.message = `page ${pages + 1}: ${error.message}`;
  if (!(error instanceof HttpError)) return error;
  const { status } = error.facts;
  const mayBeEnd = status === 404 || (status === 400 && (endsShort || looksLast));
  if (!mayBeEnd) return error;
  return new HttpError(
    error.code,
    error.message,
    "If the API answers so past its last page, set pagination.total_path or has_more_path. Each can be `header:Name`.",
    error.facts,
  );
}
