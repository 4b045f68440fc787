import { promisify } from "node:util";
import { gunzip } from "node:zlib";
import { isGifCutOff, isJpegCutOff, isTiffCutOff } from "./cut-off-images.js";
import { MAIL_TYPE } from "./media-type.js";

// Tika reads as much of a truncated file as it can, and often says nothing. Most formats show where they end.

const ZIP_END_BYTES = 22;
const ZIP64_LOCATOR_BYTES = 20;
const MAIL_HEADER_BYTES = 66_000;
const TAR_BLOCK = 512;

/** Whether the file stops before the end that its format calls for. */
export function isCutOff(bytes: Buffer, type: string): boolean {
  if (type === "application/pdf") return isPdfCutOff(bytes);
  if (bytes.toString("latin1", 0, 4) === "PK\x03\x04") return isZipCutOff(bytes);
  switch (type) {
    case MAIL_TYPE:
      return isMailCutOff(bytes);
    case "text/html":
      return isHtmlCutOff(bytes);
    case "application/rtf":
      return !/\}[\s\0]*$/.test(bytes.subarray(-1024).toString("latin1"));
    case "application/x-tar":
    case "application/x-gtar":
      return bytes.subarray(-TAR_BLOCK).some((byte) => byte !== 0) || bytes.length % TAR_BLOCK !== 0;
    case "image/png":
      return bytes.lastIndexOf("IEND") < 0;
    case "image/jpeg":
      return isJpegCutOff(bytes);
    case "image/tiff":
      return isTiffCutOff(bytes);
    case "image/gif":
      return isGifCutOff(bytes);
    case "image/bmp":
      return bytes.length < 6 || bytes.length < bytes.readUInt32LE(2);
    case "application/x-xz":
      return !/YZ\0*$/.test(bytes.subarray(-1024).toString("latin1"));
    case "image/webp":
      return bytes.length < 8 || bytes.length < bytes.readUInt32LE(4) + 8;
    default:
      return false;
  }
}

/** A gzip file has no end mark, so it must be unpacked to tell. Past `maxBytes` it counts as whole. */
export function isGzipCutOff(gzip: Buffer, maxBytes: number): Promise<boolean> {
  return promisify(gunzip)(gzip, { maxOutputLength: Math.max(1, maxBytes) }).then(
    () => false,
    (error: NodeJS.ErrnoException) => error.code === "Z_BUF_ERROR",
  );
}

/** A member that is a ZIP has an end record too, but its offsets do not fit the file around it. */
function isZipCutOff(zip: Buffer): boolean {
  const hasAt = (at: number, signature: string): boolean => zip.toString("latin1", at, at + 4) === signature;
  const end = zip.lastIndexOf("PK\x05\x06");
  if (end < ZIP64_LOCATOR_BYTES || end + ZIP_END_BYTES > zip.length) return true;
  const locator = end - ZIP64_LOCATOR_BYTES;
  if (hasAt(locator, "PK\x06\x07")) return !hasAt(Number(zip.readBigUInt64LE(locator + 8)), "PK\x06\x06");
  return !hasAt(zip.readUInt32LE(end + 16), "PK\x01\x02");
}

/** A PDF that was updated, or laid out for the web, has earlier end marks too. Objects follow those. */
function isPdfCutOff(pdf: Buffer): boolean {
  const end = pdf.lastIndexOf("%%EOF");
  return end < 0 || /\d\s+obj\b/.test(pdf.toString("latin1", end, end + 4096));
}

/** A message of several parts ends with its boundary and two hyphens. */
function isMailCutOff(mail: Buffer): boolean {
  const [headers = ""] = mail
    .toString("latin1", 0, MAIL_HEADER_BYTES)
    .trimStart()
    .split(/\r?\n\r?\n/, 1);
  const [type = ""] = /^content-type:\s*multipart\/.*(?:\r?\n[ \t].*)*/im.exec(headers) ?? [];
  const boundary = /\bboundary\s*=\s*(?:"([^"\r\n]+)"|([^\s;"]+))/i.exec(type);
  return boundary !== null && mail.lastIndexOf(`--${boundary[1] ?? boundary[2]}--`, undefined, "latin1") < 0;
}

/**
 * HTML may leave out its end tags. So a page counts as cut only if it stops inside a tag, if it wrote `</head>` and
 * not the others, or if it opens with both `<html>` and `<body>` and stops in the middle of a line.
 */
function isHtmlCutOff(bytes: Buffer): boolean {
  const html = bytes.toString("latin1");
  if (/<\/(?:body|html)\s*>/i.test(html)) return false;
  if (/<\/head>\s*<body\b/i.test(html) || /^<\/?[a-z][^>]*$/i.test(html.slice(html.lastIndexOf("<")))) return true;
  return /<html\b[^<>]*>\s*<body\b/i.test(html) && !/[>\n]$/.test(html.slice(-1));
}
