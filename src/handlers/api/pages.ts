import type { SpooledReply } from "../../clients/http/reply-body.js";
import { NextLinks, reportRedirect } from "../../clients/replies/next-link.js";
import { type Fetched, PageWalk } from "../../clients/replies/page-walk.js";
import { pageRequest, withKeptParams } from "../../clients/replies/pagination.js";
import type { PaginationState } from "../../clients/replies/pagination-state.js";
import { isFile } from "../../clients/session/envelope.js";
import type { ReadContext } from "../../formats/read-context.js";
import type { Pagination } from "../../schema/sources/api.js";
import type { ApiContext } from "./api-context.js";
import { Exports } from "./exports.js";
import type { PollRequests } from "./poll-requests.js";

export type { Fetched };

/** The walk through a source's pages, any of which may be an export or a file. */
export class Pages extends PageWalk {
  private readonly exports: Exports;
  private readonly links: NextLinks;

  constructor(
    private readonly api: ApiContext,
    pagination: Pagination,
    private readonly pollRequests: PollRequests,
    walk: PaginationState,
  ) {
    super(api.source, api.httpSession!, pagination, walk);
    this.exports = new Exports(api, pollRequests);
    this.links = new NextLinks(this.exports);
  }

  override async *read(readContext: ReadContext): AsyncGenerator<Fetched> {
    try {
      for await (const fetched of super.read(readContext)) {
        if (this.isAtLastPage) await this.exports.markFetched();
        yield fetched;
      }
      if (this.isAtLastPage) await this.exports.markFetched();
    } catch (error) {
      await this.exports.failWith(error);
      throw error;
    }
  }

  /** A walk that `max_requests` has cut short goes on with the same export. */
  private get isAtLastPage(): boolean {
    const { end } = this.walk;
    return end !== undefined && (end.kind !== "capped" || !(this.api.cursors ?? this.api.hasWindow));
  }

  protected async fetch(readContext: ReadContext): Promise<Fetched | undefined> {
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

  private async readAnswer(answer: SpooledReply, readContext: ReadContext): Promise<Fetched | undefined> {
    const { pages } = this.walk;
    this.hold(answer);
    if (pages === 0) await this.pollRequests.seeFirstReply(answer);
    if (this.pollRequests.isUnchanged) return undefined;
    if (!(await isFile(answer))) return this.readText(answer, readContext);
    const { FilePage } = await import("./file-page.js");
    const { page, reply } = await new FilePage(answer, pages + 1, this.api).read(readContext);
    return this.fetched(page, reply);
  }
}
