import { lookup } from "node:dns/promises";
import http from "node:http";
import https from "node:https";
import { promisify } from "node:util";
import { brotliDecompress, unzip } from "node:zlib";
import axios, { type AxiosRequestConfig, type LookupAddressEntry } from "axios";
import { codeOf, messageOf } from "../../lib/problem.js";
import { destinationOf, type HostRule } from "../../schema/tenancy/addresses.js";
import { AddressRefused, permittedAddresses } from "../address-guard.js";
import type { TlsKeys } from "../secrets.js";
import { HttpError, type HttpReply, type HttpRequest } from "./message.js";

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

const gunzip = promisify(unzip);
const UNPACKERS = new Map([
  ["gzip", gunzip],
  ["x-gzip", gunzip],
  ["deflate", gunzip],
  ["br", promisify(brotliDecompress)],
]);

/** The only user of axios: one request, and its reply as bytes. axios reads the usual proxy variables itself. */
export class Transport {
  private readonly httpAgent = new http.Agent({ keepAlive: true });
  private readonly httpsAgent: https.Agent;

  constructor(private readonly options: TransportOptions) {
    this.httpsAgent = new https.Agent({ keepAlive: true, ...options.tls });
  }

  async send({ method, url, headers, body }: HttpRequest, signal?: AbortSignal): Promise<HttpReply> {
    const { httpAgent, httpsAgent } = this;
    const { timeoutMs, maxBytes } = this.options;
    signal?.throwIfAborted();
    // axios's own time-out starts anew with each byte. `AbortSignal.any` would leak on a signal that lives for months.
    const deadline = new AbortController();
    const abort = (): void => deadline.abort();
    const timer = setTimeout(abort, timeoutMs);
    signal?.addEventListener("abort", abort);
    try {
      const reply = await axios.request<Buffer>({
        method,
        url: url.href,
        headers: { "user-agent": "harvester", "accept-encoding": "gzip, br", ...headers },
        data: typeof body === "string" ? Buffer.from(body) : body,
        proxy: this.options.isDirect ? false : undefined,
        lookup: await this.checkedLookup(url),
        responseType: "arraybuffer",
        maxContentLength: maxBytes,
        // axios would accept a truncated gzip stream as complete, and would forward custom headers on a redirect.
        decompress: false,
        maxRedirects: 0,
        validateStatus: null,
        signal: deadline.signal,
        httpAgent,
        httpsAgent,
      });
      const got: HttpReply["headers"] = Object.fromEntries(
        Object.entries(reply.headers).map(([name, value]) => [name, String(value)]),
      );
      const unpack = reply.data.length > 0 ? UNPACKERS.get(got["content-encoding"]?.toLowerCase() ?? "") : undefined;
      let bytes = unpack ? await unpack(reply.data, { maxOutputLength: maxBytes }) : reply.data;
      const isGzipFile = bytes[0] === 0x1f && bytes[1] === 0x8b;
      if (isGzipFile && this.options.unpacksFiles) bytes = await gunzip(bytes, { maxOutputLength: maxBytes });
      return { status: reply.status, url, headers: got, body: bytes };
    } catch (error) {
      signal?.throwIfAborted();
      if (error instanceof AddressRefused) throw new HttpError(error.code, `is refused: ${error.message}`, error.hint);
      // The error itself is dropped, since it carries the request's headers.
      throw this.explain(deadline.signal.aborted ? "DEADLINE" : (codeOf(error) ?? ""), messageOf(error));
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
    }
  }

  close(): void {
    this.httpAgent.destroy();
    this.httpsAgent.destroy();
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

  private explain(code: string, message: string): HttpError {
    const { timeoutMs, maxBytes } = this.options;
    if (code === "DEADLINE") {
      const hint = "Raise timeout, or ask for smaller pages.";
      return new HttpError("HTTP_TIMEOUT", `gave no whole reply in ${timeoutMs / 1000} s`, hint, { isTransient: true });
    }
    if (code === "ERR_BUFFER_TOO_LARGE" || message.includes("maxContentLength")) {
      const hint = "Ask for smaller pages, or raise max_reply_size.";
      return new HttpError("HTTP_REPLY_TOO_LARGE", `gave a reply of more than ${maxBytes} bytes`, hint);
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
