import { type Parsed, Unreadable } from "../../clients/tika.js";
import { MIB } from "../../lib/limits.js";
import type { Remark } from "../../schema/documents/documents.js";
import { type Metadata, UNKNOWN_TYPE } from "../catalog/record.js";
import { OUTLOOK_TYPE } from "./media-type.js";
import { isPicture } from "./pictures.js";

// Interprets Tika's parse results.

const CONTAINERS =
  /^(message\/rfc822|application\/(zip|gzip|zstd|mbox|x-(g?tar|bzip2?|xz|lzma|lz4|compress|7z-compressed|rar-compressed|cpio|archive|arj)|vnd\.(rar|ms-tnef|ms-outlook(-pst)?)))$/;
const MAX_RAW_CHARACTERS = MIB;

/** Tika gives only names under an Outlook message's headers, and the addresses under these keys. */
const OUTLOOK_ADDRESSES = {
  "Message-From": "Message:From-Email",
  "Message-To": "Message:To-Email",
  "Message-Cc": "Message:CC-Email",
  "Message-Bcc": "Message:BCC-Email",
};
const LOCKED = /Encrypted|Password/;

export const valuesOf = (parsed: Parsed, key: string): string[] => [parsed[key] ?? []].flat();

export function typeOf(parsed: Parsed): string {
  return (valuesOf(parsed, "Content-Type")[0] ?? UNKNOWN_TYPE).split(";")[0]!.replace("image/ocr-", "image/");
}

export function isContainer(type: string): boolean {
  return CONTAINERS.test(type);
}

/** Whether the file embeds something, such as a picture or a spreadsheet in a letter. */
export function hasEmbedded(parsed: Parsed): boolean {
  return /class="embedded" id="(?![^"]*\/thumbnail\.)|class="package-entry"|<img src="(?:embedded|data):/i.test(
    valuesOf(parsed, "X-TIKA:content").join(),
  );
}

/** A preview of the first page, which Office programs save with a file. */
export function isThumbnail(parsed: Parsed): boolean {
  return (
    valuesOf(parsed, "embeddedResourceType")[0] === "THUMBNAIL" ||
    /(?:^|\/)thumbnail\.(?:png|jpeg|[ew]mf)$/.test(valuesOf(parsed, "resourceName")[0] ?? "")
  );
}

/** Throws if parsing failed. Tika reports an unreadable file in the body of an HTTP 200 reply. */
export function checkParsed(parsed: Parsed): void {
  const [trace] = valuesOf(parsed, "X-TIKA:EXCEPTION:container_exception");
  if (LOCKED.test(trace ?? "") || hasOnlyLockedMembers(parsed))
    throw new Unreadable("DOCUMENT_LOCKED", "it is locked with a password");
  if (trace !== undefined)
    throw new Unreadable("DOCUMENT_CORRUPT", `it cannot be read as ${typeOf(parsed)}: ${causeOf(trace)}`);
}

/** A ZIP locks each member by itself, and leaves the list of them open. */
function hasOnlyLockedMembers(parsed: Parsed): boolean {
  const traces = valuesOf(parsed, "X-TIKA:EXCEPTION:embedded_stream_exception");
  return typeOf(parsed) === "application/zip" && traces.some((trace) => LOCKED.test(trace)) && !hasEmbedded(parsed);
}

/** A damaged picture is left to OCR, which warns of it unless it is small. */
export function warningsOf(all: Parsed[]): Remark[] {
  const [trace] = all
    .filter((parsed, i) => i === 0 || !isPicture(typeOf(parsed)))
    .flatMap((parsed) =>
      Object.keys(parsed)
        .filter((key) => /^X-TIKA:EXCEPTION:(embedded_(stream_)?exception|write_limit|warn)/.test(key))
        .flatMap((key) => valuesOf(parsed, key)),
    );
  if (trace === undefined) return [];
  if (LOCKED.test(trace))
    return [{ code: "PART_LOCKED", message: `A part of it is locked with a password: ${causeOf(trace)}` }];
  return [{ code: "PART_UNREADABLE", message: `A part of it cannot be read: ${causeOf(trace)}` }];
}

function causeOf(trace: string): string {
  const line = trace.split("\n").findLast((each) => each.startsWith("Caused by")) ?? trace.split("\n")[0]!;
  return line.replace(/^(Caused by: )?[\w.$]+: /, "");
}

export function metadataOf(parsed: Parsed, pages: number): Metadata {
  const first = (...keys: string[]): string | undefined =>
    keys.map((key) => valuesOf(parsed, key).filter(Boolean).join("; ")).find(Boolean);
  const date = (key: string): Date | undefined => {
    // A time with no zone must not depend on this machine's.
    const time = Date.parse(valuesOf(parsed, key)[0]?.replace(/T[\d:.]+$/, "$&Z") ?? "");
    return Math.abs(time) < 2.5e14 ? new Date(time) : undefined;
  };
  return {
    title: first("dc:title"),
    author: first("dc:creator", "author", "Author"),
    created: date("dcterms:created"),
    modified: date("dcterms:modified"),
    page_count:
      pages || Number(first("xmpTPg:NPages", "meta:page-count", "meta:slide-count", "exif:PageCount")) || undefined,
    raw: rawOf(parsed),
  };
}

export function rawOf(given: Parsed): Metadata["raw"] {
  const parsed = typeOf(given) === OUTLOOK_TYPE ? withAddresses(given) : given;
  let room = MAX_RAW_CHARACTERS;
  return Object.keys(parsed)
    .filter((name) => !name.startsWith("X-TIKA:") && name !== "Content-Type-Override")
    .sort()
    .flatMap((name) => valuesOf(parsed, name).map((value) => ({ name, value })))
    .filter(({ name, value }) => name.length + value.length < room && (room -= name.length + value.length + 32));
}

function withAddresses(message: Parsed): Parsed {
  const result = { ...message };
  for (const [header, key] of Object.entries(OUTLOOK_ADDRESSES))
    result[header] = [...new Set([...valuesOf(message, header), ...valuesOf(message, key)])].filter(Boolean);
  return result;
}
