import { setMaxListeners } from "node:events";
import { backoffMs } from "../../lib/backoff.js";
import { sleepUntil } from "../../lib/clock.js";
import type { Secrets } from "../secrets.js";
import { asExportFailure, type ExportAddress, ExportWait, type WaitOptions } from "./accepted.js";
import {
  addressOf,
  type AnyReply,
  asStored,
  HttpError,
  type HttpReply,
  type HttpRequest,
  webAddress,
  withoutParams,
} from "./message.js";
import { askedWaitMs, type Pacer } from "./pacing.js";
import { redactBody } from "./redact-body.js";
import { release, type SpooledReply } from "./reply-body.js";
import { cutError, statusError } from "./status.js";
import type { StreamedReply } from "./streamed-body.js";
import type { Transport } from "./transport.js";

export interface Credentials {
  /** What to add to a request now. A token is fetched or renewed if need be. */
  current(): Promise<(request: HttpRequest) => HttpRequest>;
  /** Called when the server refuses a request signed with `sign`. Returns true if a retry would use new credentials. */
  refused?(sign: unknown): boolean;
}

export interface ClientOptions extends WaitOptions {
  /** The one origin that gets the credentials, the body and the configured headers. */
  home: string;
  transport: Transport;
  pacer: Pacer;
  credentials?: Credentials;
  retry: { attempts: number; delayMs: number; maxWaitMs: number };
  /**
   * Set for the calls that fetch tokens. Their replies are not redacted, and a cancel does not abort them, which could
   * lose a new token.
   */
  isForTokens?: boolean;
  /** Is given each pause between two tries, and decides when the next try may start. */
  aroundPause?: (pause: Promise<void>, failure: HttpError) => Promise<void>;
}

type Sign = (request: HttpRequest) => HttpRequest;

type Send<Reply> = (request: HttpRequest) => Promise<Reply>;

const MAX_REDIRECTS = 10;
const MAX_BACKOFF_MS = 60_000;
const PUBLIC_HEADERS =
  /^(accept|accept-language|accept-encoding|user-agent|if-none-match|if-modified-since|range|if-range)$/;

/** Calls one API with its credentials, pace and retries. It resolves only with a 2xx or a 304. */
export class HttpClient {
  constructor(private readonly options: ClientOptions) {
    // Many calls may wait on one signal, which Node would warn of as a listener leak.
    setMaxListeners(0, options.signal);
  }

  get maxWaitMs(): number {
    return this.options.retry.maxWaitMs;
  }

  /** A client for one of several tasks, with the same credentials and pace. */
  forTask({ attempts, ...own }: Pick<ClientOptions, "signal" | "aroundPause"> & { attempts?: number }): HttpClient {
    const { retry } = this.options;
    return new HttpClient({ ...this.options, ...own, retry: { ...retry, attempts: attempts ?? retry.attempts } });
  }

  /** Gives the data, and waits for it after a 202. The caller must `release` the reply. */
  async call(request: HttpRequest, attempts = this.options.retry.attempts): Promise<SpooledReply> {
    let reply = await this.download(request, attempts);
    if (this.options.isForTokens) return reply;
    if (reply.status === 202) {
      const wait = this.waitFor(request);
      reply = await wait
        .result(await wait.accept(reply), (next) => this.download(next, attempts))
        .catch(asExportFailure);
    }
    return this.asData(request, reply);
  }

  /** The reply as it came, which may be a 202. The caller must `release` it. */
  download(request: HttpRequest, attempts = this.options.retry.attempts): Promise<SpooledReply> {
    const { transport, signal, isForTokens } = this.options;
    return this.retrying(request, (sent) => transport.download(sent, isForTokens ? undefined : signal), attempts);
  }

  /** Like `call`, but resolves once the headers have come. The body is the caller's to read, check and retry. */
  async open(request: HttpRequest, keep?: (address: ExportAddress) => Promise<void>): Promise<StreamedReply> {
    const reply = await this.stream(request);
    if (reply.status !== 202) return reply;
    const wait = this.waitFor(request);
    return this.openResult(wait, await wait.accept(reply, keep));
  }

  /** Like `download`, but resolves once the headers have come. */
  stream(request: HttpRequest): Promise<StreamedReply> {
    const { transport, signal, retry } = this.options;
    return this.retrying(request, (sent) => transport.open(sent, signal), retry.attempts);
  }

  /** Begins the wait for the export that a request has started. */
  waitFor(start: HttpRequest): ExportWait {
    return new ExportWait(start, this.options);
  }

  /** Waits for an export, and resolves once its result has begun to come. */
  openResult(wait: ExportWait, address: ExportAddress, isResult = false): Promise<StreamedReply> {
    const { transport, signal, retry } = this.options;
    async function send(request: HttpRequest): Promise<StreamedReply> {
      const reply = await transport.open(asStored(request), signal);
      if (reply.status < 300) await reply.body.peek();
      return reply;
    }
    return wait.result(address, (request) => this.retrying(request, send, retry.attempts), isResult);
  }

  /** Waits before the next try at a body that has broken off `failures` times. Throws if there is to be none. */
  async pauseAfter(request: HttpRequest, failure: HttpError, failures: number): Promise<void> {
    if (!failure.isTransient) throw this.failure(request, failure);
    if (failures >= this.options.retry.attempts) throw this.failure(request, failure, undefined, failures);
    await this.backOff(request, failure, failures);
  }

  private async retrying<Reply extends AnyReply>(
    request: HttpRequest,
    send: Send<Reply>,
    attempts: number,
  ): Promise<Reply> {
    const { pacer, credentials, clock, signal, secrets } = this.options;
    let mayRenew = true;
    for (let attempt = 1; ; attempt++) {
      this.checkWait(request);
      let sign: Sign | undefined;
      await pacer.turn(signal, async () => (sign = await credentials?.current()));
      const outcome = await this.follow(request, send, sign).catch((error: unknown) => {
        if (error instanceof HttpError) return error;
        throw error;
      });
      const reply = outcome instanceof HttpError ? undefined : outcome;
      if (reply && (reply.status < 300 || reply.status === 304 || pointsToResult(request, reply))) return reply;
      await reply?.body.close();
      if (reply?.status === 401 && this.isHome(reply.url) && mayRenew && credentials?.refused?.(sign)) {
        // Renewing the credentials does not use up an attempt.
        mayRenew = false;
        attempt--;
        continue;
      }
      const failure = reply ? await refusalOf(reply, secrets) : (outcome as HttpError);
      if (!failure.isTransient) throw this.failure(request, failure, reply);
      mayRenew = true;

      const now = clock.now().getTime();
      const asked = reply && askedWaitMs(reply, now);
      if (asked) pacer.closedUntil = Math.max(pacer.closedUntil, now + asked);
      if (attempt >= attempts) throw this.failure(request, failure, reply, attempt);
      this.checkWait(request);
      await this.backOff(request, failure, attempt, asked);
    }
  }

  private async backOff(request: HttpRequest, failure: HttpError, attempt: number, askedMs = 0): Promise<void> {
    const { retry, clock, signal } = this.options;
    const pause = backoffMs({ firstMs: retry.delayMs, maxMs: MAX_BACKOFF_MS }, attempt);
    const jitter = 0.5 + Math.random() / 2;
    const until = clock.now().getTime() + Math.max(askedMs, pause * jitter);
    this.options.onWait({ until: new Date(until).toISOString(), reason: this.failure(request, failure).message });
    const waiting = sleepUntil(clock, until, signal);
    await (this.options.aroundPause?.(waiting, failure) ?? waiting);
  }

  /** Hides the secrets that a reply repeats. It releases the reply if it throws. */
  async asData(request: HttpRequest, reply: SpooledReply): Promise<SpooledReply> {
    try {
      const cut = cutError(reply);
      if (cut) throw cut;
      const redaction = this.options.secrets.redactionOfData();
      const body = redaction ? await redactBody(reply.body, redaction) : reply.body;
      return body === reply.body ? reply : { ...reply, body, unredactedBody: reply.body };
    } catch (error) {
      await release(reply);
      throw error instanceof HttpError ? this.failure(request, error, reply) : error;
    }
  }

  private checkWait(request: HttpRequest): void {
    const { pacer, clock, retry } = this.options;
    if (pacer.closedUntil - clock.now().getTime() <= retry.maxWaitMs) return;
    const message = `is not to be sent before ${new Date(pacer.closedUntil).toJSON()}, says the server`;
    const hint = "Run again then, or raise retry.max_wait.";
    throw this.failure(request, new HttpError("HTTP_RATE_LIMITED", message, hint, { isTransient: true }));
  }

  private async follow<Reply extends AnyReply>(first: HttpRequest, send: Send<Reply>, sign?: Sign): Promise<Reply> {
    let request = first;
    let hasLeft = first.isAnonymous ?? false;
    let isSeeOther = false;
    for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      // After a redirect to another origin, credentials stay off for the rest of the chain: that origin must not choose
      // an authenticated request.
      hasLeft ||= !this.isHome(request.url);
      if (first.exportOf) this.options.secrets.concealLink(request.url, first.exportOf);
      const sent = hasLeft ? this.anonymous(request) : (sign?.(request) ?? request);
      const reply: Reply = { ...(await send(sent)), url: request.url, isAnonymous: hasLeft, isSeeOther };
      const { location } = reply.headers;
      if (![301, 302, 303, 307, 308].includes(reply.status) || location === undefined) return reply;
      if (pointsToResult(first, reply)) return reply;
      await reply.body.close();
      const url = webAddress(location, request.url);
      if (!url) throw redirectError("redirects to something that is no HTTP address");
      // Clients customarily follow a 301 with a GET. That would drop the body, and the API would answer a different
      // query.
      if (reply.status === 301 && request.method === "POST") throw redirectError(`has moved to ${addressOf(url)}`);
      isSeeOther ||= reply.status === 303;
      request = reply.status > 303 ? { ...request, url } : { method: "GET", url, headers: request.headers };
    }
    throw redirectError(`redirects more than ${MAX_REDIRECTS} times`);
  }

  private anonymous({ method, url, headers, body }: HttpRequest): HttpRequest {
    const { secrets } = this.options;
    if (body !== undefined) throw redirectError(`leads to ${url.origin}, and a body is not sent to another origin`);
    return {
      method,
      url: withoutParams(url, (_, value) => secrets.isIn(value)),
      headers: Object.fromEntries(
        Object.entries(headers).filter(([name, value]) => PUBLIC_HEADERS.test(name) && !secrets.isIn(value)),
      ),
    };
  }

  private isHome(url: URL): boolean {
    return url.origin === this.options.home;
  }

  /** The error as it is reported: with the request, and without secrets. */
  failure(
    { method, url, exportOf }: HttpRequest,
    error: HttpError,
    reply?: HttpReply<unknown>,
    attempts = 1,
  ): HttpError {
    const { secrets, home } = this.options;
    if (exportOf) secrets.concealLink(url, exportOf);
    const message = `${method} ${addressOf(url)} ${error.message}${attempts > 1 ? ` (${attempts} tries)` : ""}`;
    const isAway = reply && !this.isHome(reply.url) && error.code === "HTTP_UNAUTHORIZED";
    const hint = isAway ? `Credentials go only to ${home}, and this led to ${reply.url.origin}.` : error.hint;
    return new HttpError(error.code, secrets.redact(message), secrets.redact(hint), { ...error.facts, isFinal: true });
  }
}

function pointsToResult({ stopsAtResult }: HttpRequest, { status, headers }: HttpReply<unknown>): boolean {
  return stopsAtResult === true && (status === 302 || status === 303) && headers.location !== undefined;
}

/** A large body is not searched for a message. */
function refusalOf(reply: AnyReply, { redact }: Secrets): Promise<HttpError> {
  return statusError({ ...reply, body: reply.body.bytes ?? Buffer.alloc(0) }, redact);
}

function redirectError(message: string): HttpError {
  return new HttpError("HTTP_REDIRECT_REFUSED", message, "Put the API's final address into the config.");
}
