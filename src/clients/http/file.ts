import { MIB } from "../../lib/limits.js";
import { ignoring } from "../../lib/problem.js";
import type { HttpClient } from "./client.js";
import { asStored, contentRangeOf, HttpError, type HttpRequest, withHeaders } from "./message.js";
import { ReplyBody } from "./reply-body.js";
import { cutError } from "./status.js";
import type { StreamedReply } from "./streamed-body.js";

/** A longer read is followed by a check that the file was not overwritten meanwhile. */
const CHECKED_BYTES = MIB;
const MAX_ETAG_LENGTH = 200;

/** What a reply's headers say of the file. */
interface Description {
  size?: number;
  etag?: string;
  /** Set only if it is over a second old, since a file may change again within the same second. */
  lastModified?: string;
}

export interface CopyOptions {
  maxBytes: number;
  /** Whether these bytes are known to be the whole file. */
  isKnown: (copy: ReplyBody) => Promise<boolean>;
}

/** One version of a file on an HTTP server. Bytes of two versions are never joined. Its owner must call `close`. */
export class HttpFile implements Description {
  readonly size?: number;
  readonly etag?: string;
  readonly lastModified?: string;
  private mayResume = true;

  private constructor(
    private readonly client: HttpClient,
    private readonly request: HttpRequest,
    /** The reply to the plain request. Its body is read at most once. */
    readonly first: StreamedReply,
  ) {
    const { size, etag, lastModified } = describe(first);
    this.size = size;
    this.etag = etag;
    this.lastModified = lastModified;
  }

  /** Asks for the file, and reads only the headers. Undefined if it still has `knownEtag`. */
  static async open(
    client: HttpClient,
    given: HttpRequest,
    knownEtag?: string,
    open = (request: HttpRequest): Promise<StreamedReply> => client.open(request),
  ): Promise<HttpFile | undefined> {
    const request = asStored(given);
    const isConditional = knownEtag !== undefined && request.method === "GET";
    const reply = await open(isConditional ? withHeaders(request, { "if-none-match": knownEtag }) : request);
    if (!isConditional || reply.status !== 304) return HttpFile.of(client, request, reply);
    await reply.body.close();
    return undefined;
  }

  /** The file whose first reply has come. */
  static async of(client: HttpClient, request: HttpRequest, reply: StreamedReply): Promise<HttpFile> {
    const refusal = cutError(reply) ?? ([200, 203, 206].includes(reply.status) ? undefined : noFile(reply));
    if (!refusal) return new HttpFile(client, asStored(reply.resultRequest ?? request), reply);
    await reply.body.close();
    throw client.failure(request, refusal);
  }

  close(): Promise<void> {
    return this.first.body.close();
  }

  /** Whether the headers promise ranges of this very version. */
  get offersRanges(): boolean {
    const isOffered = this.request.method === "GET" && this.first.headers["accept-ranges"] === "bytes";
    return isOffered && this.size !== undefined && this.ifRange !== undefined;
  }

  /** Whether the server keeps that promise. This gives up the first reply. */
  async servesRanges(): Promise<boolean> {
    await this.close();
    // Behind one address there may be several servers, each with an ETag of its own.
    const reply = await this.askForRange(this.size! - 1, this.size!).catch(ignoring("FILE_CHANGED"));
    await reply?.body.close();
    this.mayResume = reply !== undefined;
    return this.mayResume;
  }

  /** Streams bytes `start` up to `end` by range, and goes on where a connection breaks. */
  async *bytes(start: number, end: number, opened?: StreamedReply): AsyncGenerator<Buffer> {
    let at = start;
    for (let failures = 0; at < end;) {
      const reply = opened ?? (await this.openRange(at, end));
      opened = undefined;
      const from = at;
      try {
        for await (const chunk of reply.body.chunks()) {
          at += chunk.length;
          if (at > end) throw wrongRange();
          yield chunk;
        }
        if (at === from) throw wrongRange();
      } catch (error) {
        if (!(error instanceof HttpError)) throw error;
        failures = at > from ? 1 : failures + 1;
        await this.client.pauseAfter(this.request, error, failures);
      }
    }
    if (end - start > CHECKED_BYTES) await (await this.askForRange(end - 1, end))?.body.close();
  }

  /**
   * Downloads the whole file. A download that breaks goes on by range, or else starts again, and may then get a later
   * version. So the result names the version that it holds.
   */
  async copy({ maxBytes, isKnown }: CopyOptions): Promise<{ body: ReplyBody; of: HttpFile }> {
    const { client, request } = this;
    let earlierSize: number | undefined;
    for (let attempt = 1; ; attempt++) {
      const file = attempt === 1 && !this.first.body.isClosed ? this : (await HttpFile.open(client, request))!;
      const { first, size = 0 } = file;
      try {
        if (size > maxBytes) throw tooLarge(maxBytes);
        const chunks = this.mayResume && file.offersRanges ? file.bytes(0, size, first) : first.body.chunks();
        const body = await ReplyBody.from(limited(chunks, maxBytes));
        // Where only a closed connection ends a reply, a cut looks like the end. Two downloads must then agree.
        if (first.body.showsItsEnd || body.size === earlierSize || (await isKnown(body))) return { body, of: file };
        await body.close();
        const isFirst = earlierSize === undefined;
        earlierSize = body.size;
        if (!isFirst) throw endInDoubt();
      } catch (error) {
        if (!(error instanceof HttpError)) throw error;
        if (error.code === "HTTP_RANGE_REFUSED" || error.code === "FILE_CHANGED") this.mayResume = false;
        else if (error.facts.isFinal) throw error;
        else await client.pauseAfter(request, error, attempt);
      } finally {
        await file.close();
      }
    }
  }

  /** `If-Range` takes no weak ETag. */
  private get ifRange(): string | undefined {
    return this.etag?.startsWith("W/") === false ? this.etag : this.lastModified;
  }

  private async openRange(start: number, end: number): Promise<StreamedReply> {
    const reply = await this.askForRange(start, end);
    if (reply) return reply;
    throw this.client.failure(this.request, wrongRange());
  }

  /** Undefined if the server has this version, but does not send that range. */
  private async askForRange(start: number, end: number): Promise<StreamedReply | undefined> {
    const headers = { range: `bytes=${start}-${end - 1}`, "if-range": this.ifRange! };
    const reply = await this.client.stream(withHeaders(this.request, headers)).catch((error: unknown) => {
      // A server that ignores If-Range says this of a file that has become shorter.
      throw error instanceof HttpError && error.facts.status === 416 ? fileChanged() : error;
    });
    const isSame = this.isVersionIn(reply);
    if (isSame && reply.status === 206 && contentRangeOf(reply)?.first === start && !reply.body.isPacked) return reply;
    await reply.body.close();
    if (isSame) return undefined;
    throw fileChanged();
  }

  /** Some servers ignore `If-Range`, so the headers of each reply are compared too. A 206 may leave out the date. */
  private isVersionIn(reply: StreamedReply): boolean {
    const { size = this.size, etag } = describe(reply);
    const date = reply.headers["last-modified"] ?? (reply.status === 206 ? this.lastModified : undefined);
    return size === this.size && etag === this.etag && (this.ifRange === etag || date === this.lastModified);
  }
}

function describe(reply: StreamedReply): Description {
  const { status, headers, body } = reply;
  const { etag, date, "last-modified": lastModified, "content-length": length } = headers;
  const size = status === 206 ? contentRangeOf(reply)?.total : length === undefined ? undefined : Number(length);
  const isSettled = Date.parse(date ?? "") - Date.parse(lastModified ?? "") > 1000;
  return {
    size: body.isPacked ? undefined : size,
    etag: etag && etag.length <= MAX_ETAG_LENGTH ? etag : undefined,
    lastModified: isSettled ? lastModified : undefined,
  };
}

async function* limited(chunks: AsyncIterable<Buffer>, maxBytes: number): AsyncGenerator<Buffer> {
  let size = 0;
  for await (const chunk of chunks) {
    size += chunk.length;
    if (size > maxBytes) throw tooLarge(maxBytes);
    yield chunk;
  }
}

function noFile({ status }: StreamedReply): HttpError {
  return new HttpError("HTTP_STATUS", `answered ${status}, with no file`, "Check the URL.", { status });
}

function tooLarge(maxBytes: number): HttpError {
  const message = `gave a file of more than ${maxBytes} bytes, which cannot be read in place`;
  return new HttpError("HTTP_REPLY_TOO_LARGE", message, "Raise max_reply_size, if TMPDIR has the room.");
}

function wrongRange(): HttpError {
  const hint = "Try again later, or tell those who publish the file.";
  return new HttpError("HTTP_RANGE_REFUSED", "did not give the range that was asked for", hint, { isTransient: true });
}

function endInDoubt(): HttpError {
  const message = "gave downloads of different sizes, and does not mark where the file ends";
  const hint = "Try again later, or ask those who publish the file to send its Content-Length.";
  return new HttpError("HTTP_REPLY_DAMAGED", message, hint, { isTransient: true });
}

function fileChanged(): HttpError {
  return new HttpError("FILE_CHANGED", "it was changed while it was being read", "Run again once it is at rest.");
}
