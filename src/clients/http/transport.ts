import { lookup } from "node:dns/promises";
import http from "node:http";
import https from "node:https";
import { addAbortSignal, pipeline, type Readable, type Transform } from "node:stream";
import { createBrotliDecompress, createUnzip, type ZlibOptions } from "node:zlib";
import axios, { type AxiosRequestConfig, type LookupAddressEntry } from "axios";
import { MIB } from "../../lib/limits.js";
import { codeOf, messageOf } from "../../lib/problem.js";
import { destinationOf, type HostRule } from "../../schema/tenancy/addresses.js";
import { AddressRefused, permittedAddresses } from "../address-guard.js";
import type { TlsKeys } from "../secrets.js";
import { HttpError, type HttpReply, type HttpRequest } from "./message.js";
import { ReplyBody, type SpooledReply } from "./reply-body.js";
import { StreamedBody, type StreamedReply } from "./streamed-body.js";

export interface TransportOptions {
  timeoutMs: number;
  maxBytes: number;
  tls: TlsKeys;
  /** Ignore the proxy variables. For the platform's own servers. */
  isDirect?: boolean;
  /** Whether a body that is itself a gzip file, such as a `.csv.gz`, is unpacked too. */
  unpacksFiles?: boolean;
  /** Set for a tenant, who may reach public addresses and these. */
  allowHosts?: HostRule[];
}

type Unpacker = (options: Pick<ZlibOptions, "chunkSize">) => Transform;

const UNPACKERS = new Map<string, Unpacker>([
  ["gzip", createUnzip],
  ["x-gzip", createUnzip],
  ["deflate", createUnzip],
  ["br", createBrotliDecompress],
]);
const GZIP_START = Buffer.of(0x1f, 0x8b);
/** Their `Content-Length` may be that of a body which is not sent. */
const BODILESS = [204, 304];

/** The only user of axios: one request, and its reply as bytes. axios reads the usual proxy variables itself. */
export class Transport {
  private readonly httpAgent = new http.Agent({ keepAlive: true });
  private readonly httpsAgent: https.Agent;

  constructor(private readonly options: TransportOptions) {
    this.httpsAgent = new https.Agent({ keepAlive: true, ...options.tls });
  }

  /** Holds the reply in memory, whatever its size. */
  async send(request: HttpRequest, signal?: AbortSignal): Promise<HttpReply> {
    const reply = await this.download(request, signal, Infinity);
    return { ...reply, body: reply.body.bytes! };
  }

  /** Resolves once the whole reply has come and is unpacked. One of more than `memoryBytes` is in a scratch file. */
  async download(request: HttpRequest, signal?: AbortSignal, memoryBytes?: number): Promise<SpooledReply> {
    const { timeoutMs, maxBytes } = this.options;
    signal?.throwIfAborted();
    // axios's own time-out starts anew with each byte. `AbortSignal.any` would leak on a signal that lives for months.
    const deadline = new AbortController();
    const abort = (): void => deadline.abort();
    const timer = setTimeout(abort, timeoutMs);
    signal?.addEventListener("abort", abort);
    try {
      const reply = await this.request(request, deadline.signal);
      const got = reply.headers;
      const receive = (stream: Readable): Promise<ReplyBody> =>
        ReplyBody.from(this.limited(addAbortSignal(deadline.signal, stream)), memoryBytes);
      if (Number(got["content-length"]) > maxBytes && !BODILESS.includes(reply.status)) {
        reply.body.destroy();
        throw this.tooLarge();
      }
      let content = await receive(reply.body);
      const unpacker = unpackerOf(reply);
      if (unpacker && content.size > 0) content = await unpack(content, unpacker, receive);
      if (this.options.unpacksFiles && GZIP_START.equals(await content.head(2)))
        content = await unpack(content, createUnzip, receive);
      return { ...reply, body: content };
    } catch (error) {
      signal?.throwIfAborted();
      throw this.failure(error, deadline.signal.aborted ? "DEADLINE" : undefined);
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
    }
  }

  /**
   * Resolves once the headers have come, and for a failure its message too. The body has no limit of size or time: the
   * time-out applies to each wait for the server.
   */
  async open(request: HttpRequest, signal: AbortSignal): Promise<StreamedReply> {
    signal.throwIfAborted();
    const stop = new AbortController();
    const abort = (): void => stop.abort();
    const onClose = (): void => signal.removeEventListener("abort", abort);
    signal.addEventListener("abort", abort);
    const awaiting = async <T>(waiting: Promise<T>): Promise<T> => {
      const timer = setTimeout(abort, this.options.timeoutMs);
      try {
        return await waiting;
      } catch (error) {
        onClose();
        signal.throwIfAborted();
        throw this.failure(error, stop.signal.aborted ? "SILENCE" : undefined);
      } finally {
        clearTimeout(timer);
      }
    };
    const reply = await awaiting(this.request(request, stop.signal));
    const { headers, status } = reply;
    const unpacker = unpackerOf(reply);
    const showsItsEnd = Boolean(unpacker ?? headers["content-length"] ?? headers["transfer-encoding"]);
    const body = new StreamedBody(addAbortSignal(stop.signal, reply.body), {
      unpacker,
      showsItsEnd,
      awaiting,
      onClose,
    });
    if (status >= 400 || status === 202) await body.hold();
    return { ...reply, body };
  }

  close(): void {
    this.httpAgent.destroy();
    this.httpsAgent.destroy();
  }

  private async request(
    { method, url, headers, body }: HttpRequest,
    signal: AbortSignal,
  ): Promise<HttpReply<Readable>> {
    const { httpAgent, httpsAgent } = this;
    const reply = await axios.request<Readable>({
      method,
      url: url.href,
      headers: { "user-agent": "harvester", "accept-encoding": "gzip, br", ...headers },
      data: typeof body === "string" ? Buffer.from(body) : body,
      proxy: this.options.isDirect ? false : undefined,
      lookup: await this.checkedLookup(url),
      responseType: "stream",
      // axios would accept a truncated gzip stream as complete, and would forward custom headers on a redirect.
      decompress: false,
      maxRedirects: 0,
      validateStatus: null,
      signal,
      httpAgent,
      httpsAgent,
    });
    const got = Object.fromEntries(Object.entries(reply.headers).map(([name, value]) => [name, String(value)]));
    return { status: reply.status, url, headers: got, body: reply.data };
  }

  private failure(error: unknown, timeout?: "DEADLINE" | "SILENCE"): HttpError {
    if (error instanceof HttpError) return error;
    if (error instanceof AddressRefused) return new HttpError(error.code, `is refused: ${error.message}`, error.hint);
    // The error itself is dropped, since it carries the request's headers.
    return this.explain(timeout ?? codeOf(error) ?? "", messageOf(error));
  }

  /**
   * Checks the address before the request, since with a literal IP address or a proxy the socket never looks up the
   * target.
   */
  private async checkedLookup(url: URL): Promise<AxiosRequestConfig["lookup"]> {
    const { allowHosts } = this.options;
    if (!allowHosts) return undefined;
    const permitted = await permittedAddresses(destinationOf(url), allowHosts);
    // Any other host name that the socket looks up is the operator's proxy.
    return async (name: string) => [
      (name === url.hostname ? permitted : await lookup(name, { all: true })) as LookupAddressEntry[],
    ];
  }

  private async *limited(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    let size = 0;
    for await (const chunk of chunks) {
      size += chunk.length;
      if (size > this.options.maxBytes) throw this.tooLarge();
      yield chunk;
    }
  }

  private tooLarge(): HttpError {
    const message = `gave a reply of more than ${this.options.maxBytes} bytes`;
    return new HttpError("HTTP_REPLY_TOO_LARGE", message, "Ask for smaller pages, or raise max_reply_size, up to 1GB.");
  }

  private explain(code: string, message: string): HttpError {
    const { timeoutMs } = this.options;
    if (code === "DEADLINE") {
      const hint = "Raise timeout, or ask for smaller pages.";
      return new HttpError("HTTP_TIMEOUT", `gave no whole reply in ${timeoutMs / 1000} s`, hint, { isTransient: true });
    }
    if (code === "SILENCE") {
      const problem = `sent nothing for ${timeoutMs / 1000} s`;
      return new HttpError("HTTP_TIMEOUT", problem, "Raise timeout, or try again later.", { isTransient: true });
    }
    if (/^(Z_|ERR__ERROR_)/.test(code)) {
      const hint = "The server was reached. Try again later, or tell those who publish the data.";
      const problem = `gave packed data that is cut short or damaged: ${message}`;
      return new HttpError("HTTP_REPLY_DAMAGED", problem, hint, { isTransient: true });
    }
    if (/CERT|SELF_SIGNED|UNABLE_TO_|^ERR_O?SSL|^EPROTO$/.test(code)) {
      const hint =
        "Check that the server speaks TLS. Name a private CA in tls.ca, and a client certificate in tls.cert.";
      return new HttpError("HTTP_TLS_FAILED", `failed in TLS: ${message.trim()}`, hint);
    }
    const hint = "Check the address, and that this machine can reach it. HTTPS_PROXY and HTTP_PROXY name a proxy.";
    return new HttpError("HTTP_UNREACHABLE", `failed: ${message || code}`, hint, { isTransient: true });
  }
}

function unpackerOf({ headers }: HttpReply<unknown>): Unpacker | undefined {
  return UNPACKERS.get(headers["content-encoding"]?.toLowerCase() ?? "");
}

/** Closes the packed body. */
async function unpack(
  packed: ReplyBody,
  unpacker: Unpacker,
  receive: (stream: Readable) => Promise<ReplyBody>,
): Promise<ReplyBody> {
  const stream = unpacker(packed.size > MIB / 16 ? { chunkSize: MIB / 4 } : {});
  // A failure reaches `receive` through the stream, so the callback has nothing to do.
  pipeline(packed.chunks(), stream, () => undefined);
  return receive(stream).finally(() => packed.close());
}
