import { MIB } from "../lib/limits.js";
import { HarvesterError } from "../lib/problem.js";
import { quote } from "../lib/words.js";
import { HttpError, type HttpReply } from "./http/message.js";
import { Transport } from "./http/transport.js";
import { Outage } from "./outage.js";

/** Tika's metadata of one file, with its XHTML under `X-TIKA:content`. */
export type Parsed = Partial<Record<string, string | string[]>>;

export interface ParseOptions {
  embedded: boolean;
  /** The media type to read it as. */
  type?: string;
  /** Without it, a PDF's text that runs up or across a page comes in pieces of a few letters. */
  detectsAngles?: boolean;
  /** A PDF's pictures, as embedded files: only their sizes and pages, or their content too. */
  pdfPictures?: "listed" | "read";
  /** With it, the text of pictures comes as hOCR. */
  ocr?: {
    languages: string;
    /** Which pages of a PDF are drawn and read: those that have no text, or all. */
    pages: "empty" | "all";
    /** Whether a page is drawn with the text that can be had without OCR. */
    drawsText: boolean;
  };
}

/** The server went away during a request. This file may have crashed it, or another file, or neither. */
export class Dropped extends Outage {}

// Longer than Tika's own limit for a file.
const TIMEOUT_MS = 30 * 60_000;
const MAX_REPLY_BYTES = 500 * MIB;
const NO_OCR = { "x-tika-pdfocrstrategy": "no_ocr", "x-tika-ocrskipocr": "true" };

/** Eight by eight white pixels, as a portable pixmap. */
const BLANK_IMAGE = Buffer.concat([Buffer.from("P6\n8 8\n255\n"), Buffer.alloc(8 * 8 * 3, 255)]);

export class Tika {
  private readonly transport = new Transport({
    timeoutMs: TIMEOUT_MS,
    maxBytes: 2.2 * MAX_REPLY_BYTES,
    tls: {},
    isDirect: true,
  });

  constructor(
    readonly url: URL,
    private readonly setting: string,
    private readonly signal?: AbortSignal,
  ) {}

  /** Tika 4 ignores the headers that steer OCR, and names its keys otherwise. */
  async version(): Promise<string> {
    const version = String((await this.send("GET", "version")).body).trim();
    if (/^Apache Tika 3\./.test(version)) return version;
    throw new HarvesterError(
      "TIKA_UNSUPPORTED",
      `${this.url.origin} is ${quote(version, 40)}, which is not supported`,
      `Point ${this.setting} at Tika server 3.`,
    );
  }

  async hasOcr(): Promise<boolean> {
    return (await this.send("GET", "parsers", { accept: "application/json" })).body.includes("TesseractOCRParser");
  }

  /** Tesseract passes over a missing language in silence if it is given several, so each must be tried alone. */
  async hasOcrLanguage(language: string): Promise<boolean> {
    const ocr = { languages: language, pages: "empty", drawsText: true } as const;
    const [parsed] = await this.parse(BLANK_IMAGE, { embedded: false, ocr });
    return !/Failed loading language|Invalid language/.test(String(parsed?.["X-TIKA:EXCEPTION:container_exception"]));
  }

  /** The file first, then whatever is embedded in it. No name is sent: without `type`, the content decides. */
  async parse(bytes: Buffer, { embedded, type, detectsAngles, pdfPictures, ocr }: ParseOptions): Promise<Parsed[]> {
    const headers = {
      ...(detectsAngles && { "x-tika-pdfdetectangles": "true" }),
      ...(pdfPictures === "listed" && { "x-tika-pdfextractinlineimagemetadataonly": "true" }),
      ...(pdfPictures === "read" && { "x-tika-pdfextractinlineimages": "true" }),
      ...(type && { "content-type": type }),
      ...(!embedded && { maxembeddedresources: "0" }),
      ...(ocr ? ocrHeaders(ocr) : NO_OCR),
    };
    const { status, body } = await this.send("PUT", "rmeta/xml", headers, bytes);
    if (status !== 200) throw unreadable(`Tika answered ${status}`);
    if (body.length > MAX_REPLY_BYTES) throw unreadable(`its text is larger than ${MAX_REPLY_BYTES / MIB} MiB`);
    return JSON.parse(body.toString()) as Parsed[];
  }

  /** A zip of the file's directly embedded files. Undefined if Tika cannot extract them within `maxBytes`. */
  async unpack(bytes: Buffer, maxBytes: number, type?: string): Promise<Buffer | undefined> {
    const headers = {
      ...NO_OCR,
      ...(type && { "content-type": type }),
      accept: "application/zip",
      unpackmaxbytes: String(maxBytes),
    };
    const { status, body } = await this.send("PUT", "unpack", headers, bytes);
    return status < 300 ? body : undefined;
  }

  close(): void {
    this.transport.close();
  }

  private async send(
    method: "GET" | "PUT",
    path: string,
    headers: Record<string, string> = {},
    body?: Buffer,
  ): Promise<HttpReply> {
    const url = new URL(`${this.url.href.replace(/\/$/, "")}/${path}`);
    const away = (reason: string): Outage =>
      new (body && !/ECONNREFUSED/.test(reason) ? Dropped : Outage)(`Tika at ${url.origin}`, reason, this.setting);
    const request = {
      method,
      url,
      body,
      headers: { "content-type": "application/octet-stream", "accept-encoding": "identity", ...headers },
    };
    const reply = await this.transport.send(request, this.signal).catch((error: unknown) => {
      if (!(error instanceof HttpError)) throw error;
      throw error.code === "HTTP_REPLY_TOO_LARGE" ? unreadable(`Tika ${error.message}`) : away(error.message);
    });
    if (reply.status === 429) throw new Outage(`Tika at ${url.origin}`, "it is busy", this.setting);
    if (reply.status > 501) throw away(`it answered ${reply.status}`);
    return reply;
  }
}

function ocrHeaders({ languages, pages, drawsText }: NonNullable<ParseOptions["ocr"]>): Record<string, string> {
  return {
    "x-tika-ocrlanguage": languages,
    "x-tika-ocroutputtype": "hocr",
    "x-tika-pdfocrstrategy": pages === "all" ? "ocr_and_text_extraction" : "auto",
    "x-tika-pdfocrrenderingstrategy": drawsText ? "all" : "no_text",
  };
}

/** A fault of one file. */
export class Unreadable extends Error {
  /** Its media type, if that was found. */
  type?: string;

  constructor(
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

function unreadable(message: string): Unreadable {
  return new Unreadable("DOCUMENT_UNREADABLE", message);
}
