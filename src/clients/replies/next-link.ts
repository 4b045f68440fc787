import { HttpError, type HttpRequest, withParam } from "../http/message.js";
import type { SpooledReply } from "../http/reply-body.js";
import { plainName, TROUBLE } from "./wording.js";
import type { Notify } from "../../formats/read-context.js";
import { codeOf, messageOf } from "../../lib/problem.js";
import { quoteAll } from "../../lib/words.js";

const PAGE_NUMBER = /^(p|page(no|num|number|index|offset)?|offset|skip|top|start(at|index)?|from)$/;
const PAGE_CURSOR =
  /cursor$|(page|next|skip|continuation|resumption|delta|sync)token$|^(pageinfo|marker|startingafter)$/;
const REFUSALS = [400, 401, 403, 404, 422];

/** Reads the replies of one link. */
export interface LinkReader<Read> {
  read(reply: SpooledReply): Promise<Read>;
  /** Whether a reply that parsed is nevertheless not the next page. */
  isAstray(read: Read): boolean;
}

/** Follows the links to next pages, and puts back the configured parameters that a link has dropped. */
export class NextLinks {
  /** Some APIs encode the query in their cursor, and refuse a request that has both. */
  private isQueryRefused = false;
  /** Once a link has worked with the query restored, an error in a 200 reply is not blamed on the query. */
  private isQueryAccepted = false;

  constructor(private readonly client: { call(request: HttpRequest): Promise<SpooledReply> }) {}

  /** `first` is the request for the first page. */
  async follow<Read>(link: URL, first: HttpRequest, reader: LinkReader<Read>, notify: Notify): Promise<Read> {
    const get = async (url: URL): Promise<Read> => reader.read(await this.client.call({ ...first, url }));
    const dropped = droppedParams(first.url, link);
    if (dropped.length === 0) return get(link);
    if (!this.isQueryRefused && link.origin === first.url.origin && isSamePath(link, first.url)) {
      const url = dropped.reduce((rest, name) => withParam(rest, name, first.url.searchParams.getAll(name)), link);
      try {
        const read = await get(url);
        this.isQueryAccepted ||= !reader.isAstray(read);
        if (this.isQueryAccepted) return read;
      } catch (error) {
        if (!this.mayBeRefusal(error)) throw error;
      }
    }
    const read = await get(link);
    this.isQueryRefused = true;
    notify("API_QUERY_DROPPED", droppedMessage("The link to the next page", dropped));
    return read;
  }

  private mayBeRefusal(error: unknown): boolean {
    if (error instanceof HttpError && REFUSALS.includes(error.facts.status!)) return true;
    const isErrorIn200 = /^(API_ERROR|RECORDS_PATH_NOT_FOUND)$/.test(codeOf(error) ?? "");
    // A transient error, such as a spent quota, is no refusal: the retry might succeed, and drop the query needlessly.
    return isErrorIn200 && !this.isQueryAccepted && !TROUBLE.test(messageOf(error));
  }
}

/** Reports query parameters dropped by a redirect that only respells the path, as from `/items` to `/items/`. */
export function reportRedirect(request: HttpRequest, reply: SpooledReply, notify: Notify): void {
  const dropped =
    !reply.resultRequest && isSamePath(request.url, reply.url) ? droppedParams(request.url, reply.url) : [];
  if (dropped.length > 0) notify("API_QUERY_DROPPED", droppedMessage("A redirect", dropped));
}

function droppedMessage(subject: string, names: string[]): string {
  return `${subject} has no ${quoteAll(names)}, and was followed as it is. Check that the records still meet the query.`;
}

/** The configured parameters that a link lacks, except paging parameters, which would lead back to the first page. */
function droppedParams(configured: URL, link: URL): string[] {
  const isPosition = (name: string, value: string): boolean =>
    PAGE_CURSOR.test(plainName(name)) || (PAGE_NUMBER.test(plainName(name)) && /^\d{1,6}$/.test(value));
  const dropped = [...configured.searchParams].filter(
    ([name, value]) => !link.searchParams.has(name) && !isPosition(name, value),
  );
  return [...new Set(dropped.map(([name]) => name))];
}

function isSamePath(a: URL, b: URL): boolean {
  const bare = ({ pathname }: URL): string => pathname.replace(/(\/page\/\d+)?\/?$/, "");
  return bare(a) === bare(b);
}
