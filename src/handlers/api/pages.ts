import { hash } from "node:crypto";
import { HttpError } from "../../clients/http/message.js";
import { release, type SpooledReply } from "../../clients/http/reply-body.js";
import { Conditions } from "../../clients/replies/conditions.js";
import { checkEmptyPage, checkErrorPath, checkUsualSigns, holdsNoData } from "../../clients/replies/reply-errors.js";
import { statusesInPlaceOfData } from "../../clients/replies/statuses.js";
import { HIDDEN } from "../../clients/secret-spellings.js";
import { SECRET_IN_DATA } from "../../clients/secrets.js";
import { Envelope, envelopeOf, isFile } from "../../clients/session/envelope.js";
import type { ReadContext } from "../../formats/read-context.js";
import { codeOf, HarvesterError } from "../../lib/problem.js";
import type { Pagination } from "../../schema/sources/api.js";
import type { ApiContext } from "./api-context.js";
import { NextLinks, reportRedirect } from "../../clients/replies/next-link.js";
import { type Page, readPage } from "../../clients/replies/page.js";
import { namesNextPage, nextPage, pageRequest, type PageToken, replyPathsOf, withKeptParams } from "../../clients/replies/pagination.js";
import { afterPage, afterRepeat, isPastLastPage, type PaginationState, seemsAtEnd } from "../../clients/replies/pagination-state.js";
import { Exports } from "./exports.js";
import type { PollRequests } from "./poll-requests.js";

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

/** Fetches and parses one page after another, until pagination ends. */
export class Pages {
  bytes = 0;
  /** Digests of the pages read and of the tokens asked for. */
  private readonly seen = new Set<string>();
  private unsaved: string[] = [];
  /** After a page of JSON Lines, a page with one object is a list too, whatever its Content-Type. */
  private hasMetLines = false;
  private readonly exports: Exports;
  private readonly links: NextLinks;
  private readonly conditions: Conditions;
  /** The replies that have not been released, the oldest first. */
  private readonly answers: SpooledReply[] = [];

  constructor(
    private readonly api: ApiContext,
    private readonly pagination: Pagination,
    private readonly pollRequests: PollRequests,
    public walk: PaginationState,
  ) {
    this.exports = new Exports(api, pollRequests);
    this.links = new NextLinks(this.exports);
    this.conditions = new Conditions(api.source, api.httpSession!);
  }

  /** A page can be read until the one after the next is asked for. */
  async *read(readContext: ReadContext): AsyncGenerator<Fetched> {
    try {
      for await (const fetched of this.walkPages(readContext)) {
        if (this.isAtLastPage) await this.exports.markFetched();
        yield fetched;
        await this.releaseAllBut(1);
      }
      if (this.isAtLastPage) await this.exports.markFetched();
    } catch (error) {
      await this.exports.failWith(error);
      throw error;
    } finally {
      await this.releaseAllBut(0);
    }
  }

  /** A walk that `max_requests` has cut short goes on with the same export. */
  private get isAtLastPage(): boolean {
    const { end } = this.walk;
    return end !== undefined && (end.kind !== "capped" || !(this.api.cursors ?? this.api.hasWindow));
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

  note(digests: string[]): void {
    for (const digest of digests) this.seen.add(digest);
    this.unsaved.push(...digests);
  }

  takeNotes(): string[] {
    return this.unsaved.splice(0);
  }

  private async fetch(readContext: ReadContext): Promise<Fetched | undefined> {
    const { token, pages, exportId } = this.walk;
    const { url, params } = pageRequest(this.pagination, token);
    const read = (answer: SpooledReply): Promise<Fetched | undefined> => this.readAnswer(answer, readContext);
    const isAstray = (fetched?: Fetched): boolean => fetched !== undefined && this.isAstray(fetched);
    if (pages === 0) {
      const first = await this.exports.first(params);
      reportRedirect(this.pollRequests.request(params, true), first, readContext.notify);
      if (this.exports.jobId) this.walk = { ...this.walk, exportId: this.exports.jobId };
      return read(first);
    }
    const request = withKeptParams(await this.exports.later(params, exportId), this.pagination, token);
    if (url) return this.links.follow(url, request, { read, isAstray }, readContext.notify);
    const answer = await this.exports.call(request);
    reportRedirect(request, answer, readContext.notify);
    return read(answer);
  }

  /** Whether a link has led back to an earlier page, or to a reply that has a status instead of records. */
  private isAstray({ page, unredacted: reply, token }: Fetched): boolean {
    if (page.count === 0) return statusesInPlaceOfData(reply, this.api.source.records_path).length > 0;
    const step = nextPage(this.pagination, token, { ...page, reply });
    return this.seen.has(page.digest) || (step.kind === "next" && step.token === token);
  }

  private async readAnswer(answer: SpooledReply, readContext: ReadContext): Promise<Fetched | undefined> {
    const { source, secrets } = this.api;
    const { token, pages } = this.walk;
    this.answers.push(answer);
    this.bytes += answer.body.size;
    if (pages === 0) await this.pollRequests.seeFirstReply(answer);
    if (this.pollRequests.isUnchanged) return undefined;
    if (await isFile(answer)) return this.filePage(answer, readContext);
    const paths = [source.error_path, ...replyPathsOf(this.pagination)];
    const expected = { ...source, paths, earlierEncoding: readContext.inferred.encoding };
    const reply = await envelopeOf(answer, expected, readContext.notify).catch(async (error: unknown) => {
      if (codeOf(error) === "FORMAT_MISMATCH" && (await this.conditions.meansNoData(answer))) return undefined;
      throw error;
    });
    if (!reply) return this.emptyPage(answer, readContext);
    const { unredactedBody } = answer;
    const unredacted = unredactedBody ? await envelopeOf({ ...answer, body: unredactedBody }, expected) : reply;
    if (await this.conditions.meansNoData(answer, reply))
      return { ...(await this.emptyPage(answer, readContext)), unredacted };
    reply.isLines ||= this.hasMetLines;
    const { redact } = secrets;
    checkErrorPath(reply, source.error_path, redact);
    if (reply.text && source.format !== undefined && source.format !== reply.format) {
      checkUsualSigns(reply, redact);
      throw new HarvesterError("FORMAT_MISMATCH", `the reply is text, not ${source.format}`, "Check the URL and source.format.");
    }
    const page = await readPage(reply, answer.status, pages + 1, source, readContext).catch((error: unknown) => {
      const lacksList = codeOf(error) === "RECORDS_PATH_NOT_FOUND";
      if (lacksList && source.error_path === undefined && holdsNoData(reply)) checkUsualSigns(reply, redact);
      throw error;
    });
    this.hasMetLines ||= reply.traits.lines !== undefined && !reply.document && page.count > 1;
    if (page.count === 0) checkEmptyPage(reply, source, redact);
    if (unredactedBody && (await hasHiddenSecret(page)))
      readContext.notify(SECRET_IN_DATA.code, SECRET_IN_DATA.message);
    return { reply, unredacted, token, page, followsLastPage: seemsAtEnd(this.walk, this.pagination) };
  }

  private async filePage(answer: SpooledReply, readContext: ReadContext): Promise<Fetched> {
    const { api, walk } = this;
    const { FilePage } = await import("./file-page.js");
    const { page, reply } = await new FilePage(answer, walk.pages + 1, api).read(readContext);
    return { reply, unredacted: reply, token: walk.token, page, followsLastPage: seemsAtEnd(walk, this.pagination) };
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
    const { walk } = this;
    const reply = new Envelope(answer, "json");
    const page = await readPage(reply, 204, walk.pages + 1, this.api.source, readContext);
    return { reply, unredacted: reply, token: walk.token, page, followsLastPage: seemsAtEnd(walk, this.pagination) };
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
