import type { HttpClient } from "../../clients/http/client.js";
import { HttpError, type HttpReply, type HttpRequest, withParam } from "../../clients/http/message.js";
import type { Notify } from "../../formats/reading.js";
import { quoteAll } from "../../schema/words.js";
import { plainName } from "./wording.js";

const PAGE_NUMBER = /^(p|page(no|num|number|index|offset)?|offset|skip|top|start(at|index)?|from)$/;
const PAGE_CURSOR =
  /cursor$|(page|next|skip|continuation|resumption|delta|sync)token$|^(pageinfo|marker|startingafter)$/;
const REFUSALS = [400, 401, 403, 404, 422];

/** Follows the links to next pages, and puts back the configured parameters that a link has dropped. */
export class NextLinks {
  /** Some APIs pack the query into their cursor, and refuse it beside the cursor. */
  private isQueryRefused = false;

  constructor(private readonly client: HttpClient) {}

  /** `first` is the request for the first page. */
  async follow(link: URL, first: HttpRequest, notify: Notify): Promise<HttpReply> {
    const dropped = droppedParams(first.url, link);
    if (dropped.length === 0) return this.client.call({ ...first, url: link });
    if (!this.isQueryRefused && link.origin === first.url.origin && isSamePath(link, first.url)) {
      const url = dropped.reduce((rest, name) => withParam(rest, name, first.url.searchParams.getAll(name)), link);
      try {
        return await this.client.call({ ...first, url });
      } catch (error) {
        if (!(error instanceof HttpError && REFUSALS.includes(error.facts.status!))) throw error;
      }
    }
    const reply = await this.client.call({ ...first, url: link });
    this.isQueryRefused = true;
    notify("API_QUERY_DROPPED", droppedMessage("The link to the next page", dropped));
    return reply;
  }
}

/** For a redirect that only respells the address, as from `/items` to `/items/`. */
export function reportRedirect(request: HttpRequest, reply: HttpReply, notify: Notify): void {
  const dropped = isSamePath(request.url, reply.url) ? droppedParams(request.url, reply.url) : [];
  if (dropped.length > 0) notify("API_QUERY_DROPPED", droppedMessage("A redirect", dropped));
}

function droppedMessage(subject: string, names: string[]): string {
  return `${subject} has no ${quoteAll(names)}, and was followed as it is. Check that the records still meet the query.`;
}

/** Parameters that say where the first page starts are left out, since they would lead back to it. */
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
