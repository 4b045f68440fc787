import { type Parsed, Unreadable } from "../../clients/tika.js";
import { MIB } from "../../lib/limits.js";
import type { Remark } from "../../schema/documents/documents.js";
import { type Metadata, UNKNOWN_TYPE } from "../catalog/record.js";

// Interprets Tika's parse results.

export interface Text {
  text: string;
  pageStarts: number[];
}

const CONTAINERS =
  /^(message\/rfc822|application\/(zip|gzip|zstd|mbox|x-(g?tar|bzip2?|xz|lzma|lz4|compress|7z-compressed|rar-compressed|cpio|archive|arj)|vnd\.(rar|ms-tnef|ms-outlook(-pst)?)))$/;
const PAGE = /<div class="(?:page|slide-content)">/;
const ENTITIES: Record<string, string> = { amp: "&", lt: "<", gt: ">", quot: '"', apos: "'" };
/** Tika's own rule for when a page is worth OCR. */
const FEWEST_CHARACTERS = 10;
const MAX_RAW_CHARACTERS = MIB;

const valuesOf = (parsed: Parsed, key: string): string[] => [parsed[key] ?? []].flat();

export function typeOf(parsed: Parsed): string {
  return (valuesOf(parsed, "Content-Type")[0] ?? UNKNOWN_TYPE).split(";")[0]!.replace("image/ocr-", "image/");
}

export function isContainer(type: string): boolean {
  return CONTAINERS.test(type);
}

/** Whether the file embeds something other than pictures, such as a spreadsheet in a letter. */
export function hasEmbedded(parsed: Parsed): boolean {
  return /class="embedded" id="(?![^"]*\.(?:jpe?g|png|gif|[ew]mf|bmp|tiff?|svg)")/i.test(
    valuesOf(parsed, "X-TIKA:content").join(),
  );
}

/** Throws if parsing failed. Tika reports an unreadable file in the body of an HTTP 200 reply. */
export function checkParsed(parsed: Parsed): void {
  const [trace] = valuesOf(parsed, "X-TIKA:EXCEPTION:container_exception");
  if (trace === undefined) return;
  if (/Encrypted|Password/.test(trace)) throw new Unreadable("DOCUMENT_LOCKED", "it is locked with a password");
  throw new Unreadable("DOCUMENT_CORRUPT", `it cannot be read as ${typeOf(parsed)}: ${causeOf(trace)}`);
}

export function warningsOf(all: Parsed[]): Remark[] {
  const traces = all.flatMap((parsed) =>
    Object.entries(parsed).filter(([key]) =>
      /^X-TIKA:EXCEPTION:(embedded_(stream_)?exception|write_limit|warn)/.test(key),
    ),
  );
  return traces.slice(0, 1).map(([, trace]) => ({
    code: "PART_UNREADABLE",
    message: `A part of it cannot be read: ${causeOf(String(trace))}`,
  }));
}

function causeOf(trace: string): string {
  const line = trace.split("\n").findLast((each) => each.startsWith("Caused by")) ?? trace.split("\n")[0]!;
  return line.replace(/^(Caused by: )?[\w.$]+: /, "");
}

/** The numbers of a PDF's pages that have no text to speak of. */
export function pagesWithoutText(parsed: Parsed): number[] {
  const unmapped = valuesOf(parsed, "pdf:unmappedUnicodeCharsPerPage");
  return valuesOf(parsed, "pdf:charsPerPage").flatMap((count, i) =>
    Number(count) < FEWEST_CHARACTERS || Number(unmapped[i]) > Number(count) / 2 ? [i + 1] : [],
  );
}

/** The text of what is embedded follows that of the last page. */
export function textOf([own, ...embedded]: Parsed[]): Text {
  const [before = "", ...pages] = bodyOf(own!).split(PAGE).map(plainText);
  let text = before;
  const pageStarts = pages.map((page) => {
    const start = text.length;
    text += `${page}\n`;
    return start;
  });
  const more = embedded.map((parsed) => plainText(bodyOf(parsed))).filter(Boolean);
  return { text: [text, ...more].join("\n"), pageStarts };
}

function bodyOf(parsed: Parsed): string {
  const xhtml = valuesOf(parsed, "X-TIKA:content").join("");
  const body = xhtml.slice(xhtml.indexOf("</head>"));
  return /^text\/[ct]sv$/.test(typeOf(parsed))
    ? body.replace(/<tr>([^]*?)<\/tr>/g, (_, row: string) => lineOf(row))
    : body;
}

/** A row of a CSV file as one line, so that its columns can be told. Tabs would not keep an empty cell's place. */
function lineOf(row: string): string {
  const cells = Array.from(row.matchAll(/<td ?\/>|<td>([^<]*)<\/td>/g), ([, cell = ""]) => {
    const text = cell.replace(/\s+/g, " ").trim();
    const needsQuotes = /[";]/.test(text.replace(/&(?:amp|lt|gt|#\d+);/g, ""));
    return needsQuotes ? `"${text.replace(/"|&quot;/g, '""')}"` : text;
  });
  return `${cells.join(";")}\n`;
}

/** Tika escapes every `<` and `>` in text, so tags can be told by those alone. */
function plainText(xhtml: string): string {
  return xhtml
    .replace(/<(\/?(?:a|b|i|u|s|em|strong|span|su[bp]|ins|del|font)\b)?[^>]*>/g, (_, inline) => (inline ? "" : "\n"))
    .replace(/&(?:#(\d+)|(\w+));/g, (whole, code?: string, name?: string) =>
      code ? String.fromCodePoint(Number(code)) : (ENTITIES[name!] ?? whole),
    )
    .replace(/(?<=^|\s)\u200b|\u200b(?=\s|$)/g, "")
    .replace(/\s{2,}/g, (space) => (space.includes("\n") ? "\n" : " "))
    .trim();
}

export function metadataOf(parsed: Parsed, pages: number): Metadata {
  const first = (...keys: string[]): string | undefined =>
    keys.map((key) => valuesOf(parsed, key).filter(Boolean).join("; ")).find(Boolean);
  const date = (key: string): Date | undefined => {
    // A time with no zone must not depend on this machine's.
    const time = Date.parse(valuesOf(parsed, key)[0]?.replace(/T[\d:.]+$/, "$&Z") ?? "");
    return Math.abs(time) < 2.5e14 ? new Date(time) : undefined;
  };
  let room = MAX_RAW_CHARACTERS;
  const raw = Object.keys(parsed)
    .filter((name) => !name.startsWith("X-TIKA:") && name !== "Content-Type-Override")
    .sort()
    .flatMap((name) => valuesOf(parsed, name).map((value) => ({ name, value })))
    .filter(({ name, value }) => name.length + value.length < room && (room -= name.length + value.length + 32));
  return {
    title: first("dc:title"),
    author: first("dc:creator", "author", "Author"),
    created: date("dcterms:created"),
    modified: date("dcterms:modified"),
    page_count:
      pages || Number(first("xmpTPg:NPages", "meta:page-count", "meta:slide-count", "exif:PageCount")) || undefined,
    raw,
  };
}
