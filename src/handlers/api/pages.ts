import { hash } from "node:crypto";
import { HttpError } from "../../clients/http/message.js";
import type { Reading } from "../../formats/reading.js";
import type { Pagination } from "../../schema/api-source.js";
import { HarvesterError } from "../../schema/problem.js";
import type { Asking } from "./asking.js";
import { type Envelope, envelopeOf } from "./envelope.js";
import { type Page, readPage } from "./page.js";
import { pageRequest, type PageToken } from "./pagination.js";
import type { Api } from "./poll.js";
import { checkEmptyPage, checkErrorPath } from "./reply-errors.js";
import { afterPage, afterRepeat, isPastLastPage, type Walk } from "./walk.js";

export interface Fetched {
  page: Page;
  reply: Envelope;
  /** What asked for it. */
  token: PageToken;
}

/** Fetches and reads one page after another, until the walk has an end. */
export class Pages {
  bytes = 0;
  /** Digests of the pages read and of the tokens asked for. */
  private readonly seen = new Set<string>();
  private unsaved: string[] = [];

  constructor(
    private readonly api: Api,
    private readonly pagination: Pagination,
    private readonly asking: Asking,
    public walk: Walk,
  ) {}

  async *read(reading: Reading): AsyncGenerator<Fetched> {
    const { pagination } = this;
    while (!this.walk.end) {
      const { token, pages } = this.walk;
      let fetched: Fetched | undefined;
      try {
        fetched = await this.fetch(reading);
      } catch (error) {
        if (!(error instanceof HttpError && isPastLastPage(this.walk, pagination, error.facts.status)))
          throw onPage(error, pages + 1);
      }
      if (!fetched) return void (this.walk = { ...this.walk, end: { kind: "done" } });
      const { page, reply } = fetched;
      if (page.count > 0 && this.seen.has(page.digest)) return void (this.walk = afterRepeat(this.walk, pagination));
      this.note([page.digest, digestOf(token ?? "")]);
      this.walk = afterPage(this.walk, pagination, { ...page, reply }, (next) => this.seen.has(digestOf(next)));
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

  private async fetch(reading: Reading): Promise<Fetched | undefined> {
    const { source, connection, secrets } = this.api;
    const { token, pages } = this.walk;
    const { url, params } = pageRequest(this.pagination, token);
    const request = this.asking.request(params, pages === 0);
    const answer = await connection.client.call({ ...request, url: url ?? request.url });
    this.bytes += answer.body.length;
    if (pages === 0) this.asking.seeFirstReply(answer);
    if (this.asking.isUnchanged) return undefined;
    const reply = await envelopeOf(answer, source, reading.notify);
    const redact = (text: string): string => secrets.redact(text);
    checkErrorPath(reply, source.error_path, redact);
    const page = await readPage(reply, answer.status, pages + 1, source, reading);
    if (page.count === 0) checkEmptyPage(reply, source, redact);
    return { reply, token, page };
  }
}

function digestOf(token: string): string {
  return hash("sha256", token, "base64url").slice(0, 22);
}

function onPage(error: unknown, number: number): unknown {
  if (!(error instanceof HarvesterError) || number === 1) return error;
  error.message = `page ${number}: ${error.message}`;
  if (!(error instanceof HttpError) || error.facts.status !== 404) return error;
  return new HttpError(
    error.code,
    error.message,
    "If the API answers so past its last page, set total_path or has_more_path.",
    error.facts,
  );
}
