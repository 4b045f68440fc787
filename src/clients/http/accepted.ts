import { backoffMs } from "../../lib/backoff.js";
import { type Clock, sleepUntil } from "../../lib/clock.js";
import { quote } from "../../lib/words.js";
import type { Waiting } from "../../schema/stored/events.js";
import type { Secrets } from "../secrets.js";
import {
  addressOf,
  type AnyReply,
  HttpError,
  type HttpReply,
  type HttpRequest,
  webAddress,
  withParam,
} from "./message.js";
import { askedWaitMs } from "./pacing.js";
import { bareStatusPageOf, jobSuggestedBy, type StatusPage, statusPageOf } from "./status-page.js";

// An export is work that a server accepts, and finishes later.

/** An address that an export has given. It is plain data, so that it can be stored. */
export interface ExportAddress {
  url: string;
  /** Set if another origin named it. That origin must not choose a request that has credentials. */
  isAnonymous?: boolean;
}

export interface WaitOptions {
  retry: { delayMs: number; maxWaitMs: number };
  secrets: Secrets;
  clock: Clock;
  signal: AbortSignal;
  onWait(waiting: Waiting): void;
}

const MAX_PAUSE_MS = 30_000;
const MAX_LINKS = 5;
const MAX_SAID = 300;
/** These describe the request that started the export, and not those that follow it. */
const OWN_HEADERS = /^(content-|if-|range$|idempotency-key$)/;

/** The wait for one export, which `start` has started. */
export class ExportWait {
  private readonly deadline: number;
  private pauses = 0;

  constructor(
    private readonly start: HttpRequest,
    private readonly options: WaitOptions,
  ) {
    this.deadline = options.clock.now().getTime() + options.retry.maxWaitMs;
  }

  /** Waits as long as the reply asks, or else longer each time. `said` is the export's state, in the server's words. */
  async pauseAfter(reply: HttpReply<unknown>, said?: string): Promise<void> {
    const { retry, clock, signal } = this.options;
    const now = clock.now().getTime();
    const asked = askedWaitMs(reply, now);
    const usual = backoffMs({ firstMs: retry.delayMs, maxMs: MAX_PAUSE_MS }, ++this.pauses);
    const until = asked ? now + asked : Math.min(now + usual, this.deadline);
    const state = said === undefined ? "" : ` (${this.cut(said)})`;
    if (now >= this.deadline || until > this.deadline) {
      const message = `is not ready within retry.max_wait, ${retry.maxWaitMs / 1000} s${state}`;
      throw this.failure("EXPORT_NOT_READY", message, "Run again later, or raise retry.max_wait.", true);
    }
    this.options.onWait({
      until: new Date(until).toISOString(),
      reason: this.about(`is not ready${state}`),
      kind: "export",
    });
    await sleepUntil(clock, until, signal);
  }

  /** The GET of an address. It has the start's headers and secret parameters, which the client sends only to their origin. */
  requestFor({ url: text, isAnonymous }: ExportAddress): HttpRequest {
    const { start, options } = this;
    let url = new URL(text);
    for (const [name, value] of start.url.searchParams) {
      const isMissing = url.origin === start.url.origin && !url.searchParams.has(name);
      if (isMissing && options.secrets.isIn(value)) url = withParam(url, name, [value]);
    }
    const headers = Object.fromEntries(Object.entries(start.headers).filter(([name]) => !OWN_HEADERS.test(name)));
    return { method: "GET", url, headers, isAnonymous, exportOf: start.url };
  }

  /**
   * Closes a 202, and gives its address after the first pause. `keep` is given the address before that pause. Throws if
   * the reply has no address.
   */
  async accept(reply: AnyReply, keep?: (address: ExportAddress) => Promise<void>): Promise<ExportAddress> {
    await reply.body.close();
    const address = locationOf(reply);
    if (!address) throw await this.withoutAddress(reply);
    await keep?.(address);
    await this.pauseAfter(reply);
    return address;
  }

  private async withoutAddress(reply: AnyReply): Promise<HttpError> {
    const message = `${this.start.method} ${addressOf(this.start.url)} answered 202 Accepted with no Location: the data is not ready`;
    const job = JSON.stringify(await jobSuggestedBy(reply.body.bytes));
    const hint = `Have an api source wait for it with "job": ${job}. Correct those values by the API's manual.`;
    const { redact } = this.options.secrets;
    return new HttpError("API_REPLY_PENDING", redact(message), redact(hint), { status: 202, isFinal: true });
  }

  /** Asks at an export's address until it gives the result. `send` must put a short body into `bytes`. */
  async result<Reply extends AnyReply>(
    first: ExportAddress,
    send: (request: HttpRequest) => Promise<Reply>,
    startsAtResult = false,
  ): Promise<Reply> {
    let address = first;
    let wasRunning = false;
    for (let links = 0; links <= MAX_LINKS;) {
      const request = this.requestFor(address);
      const reply = await send(request);
      const { bytes } = reply.body;
      const isResult = startsAtResult || reply.isSeeOther === true || links > 0;
      const page: StatusPage | undefined =
        isResult && reply.status !== 202 ? await bareStatusPageOf(bytes) : await statusPageOf(bytes, wasRunning);
      const isRunning = reply.status === 202 || page?.state === "running";
      const isPointer = page !== undefined || reply.status === 201 || bytes?.length === 0;
      const next =
        (isPointer ? locationOf(reply) : undefined) ??
        (page?.state === "done" ? addressFrom(page.link, reply) : undefined);
      if (!isRunning && !page && !next) return { ...reply, resultRequest: request };
      await reply.body.close();
      if (page?.state === "failed") throw this.failed(page.said);
      if (isRunning) {
        wasRunning ||= page?.state === "running";
        if (reply.status === 202) address = locationOf(reply) ?? address;
        await this.pauseAfter(reply, page?.state === "running" ? page.said : undefined);
      } else if (next && next.url !== address.url) {
        address = next;
        links++;
      } else throw this.unclear(page?.state === "unclear" ? page.said : "it points to itself");
    }
    throw this.unclear(`it points on more than ${MAX_LINKS} times`);
  }

  failed(said: string): HttpError {
    const hint = "The next run starts a new export. If that fails too, check the request against the API's manual.";
    return this.failure("EXPORT_FAILED", `failed: ${this.cut(said)}`, hint);
  }

  failure(code: string, problem: string, hint: string, isTransient = false): HttpError {
    return new HttpError(code, this.about(this.withoutLinks(problem)), hint, { isTransient, isFinal: true });
  }

  private unclear(said: string): HttpError {
    const hint = "Use an api source, and say in source.job when the export is done and where its result is.";
    return this.failure("EXPORT_UNCLEAR", `gave a status and no result: ${this.cut(said)}`, hint);
  }

  private about(problem: string): string {
    return this.options.secrets.redact(`the export of ${addressOf(this.start.url)} ${problem}`);
  }

  /** A server's words may hold a signed link that was never followed. */
  private withoutLinks(said: string): string {
    return this.options.secrets.redact(said).replace(/(https?:\/\/[^/\s"]+)\/[^\s"]*/gi, "$1/…");
  }

  private cut(said: string): string {
    const words = this.withoutLinks(said);
    return words.length > MAX_SAID ? quote(words, MAX_SAID) : words;
  }
}

/** Throws a failure again without its status. A 404 for an export that is lost must not pass for "no records". */
export function asExportFailure(error: unknown): never {
  if (!(error instanceof HttpError) || error.isTransient || error.facts.status === undefined) throw error;
  const isRefusal = error.code === "HTTP_STATUS";
  const hint = isRefusal ? "The export may have expired. The next run starts a new one." : error.hint;
  throw new HttpError(isRefusal ? "EXPORT_FAILED" : error.code, error.message, hint, { isFinal: true });
}

export function locationOf(reply: HttpReply<unknown>): ExportAddress | undefined {
  const location = reply.headers.location ?? reply.headers["operation-location"];
  return location ? addressFrom(location, reply) : undefined;
}

function addressFrom(link: string, reply: HttpReply<unknown>): ExportAddress | undefined {
  const url = webAddress(link, reply.url);
  return url && { url: url.href, isAnonymous: reply.isAnonymous };
}
