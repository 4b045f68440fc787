import type { Parsed } from "../../clients/tika.js";
import { hasOcrText, withOcrLines } from "./hocr.js";
import { OUTLOOK_TYPE } from "./media-type.js";
import { isContainer, isThumbnail, typeOf, valuesOf } from "./parsed.js";
import { isPicture } from "./pictures.js";

// Turns Tika's XHTML into text.

export interface Text {
  text: string;
  pageStarts: number[];
}

const PAGE = /<div class="(?:page|slide-content)">/;
const ENTITIES: Record<string, string> = { amp: "&", lt: "<", gt: ">", quot: '"', apos: "'" };
const CSV = /^text\/[ct]sv$/;
const EXCEL = /^application\/vnd\.(?:ms-excel|openxmlformats-officedocument\.spreadsheetml)/;
const OPEN_SPREADSHEET = /^application\/vnd\.oasis\.opendocument\.(?:flat\.)?spreadsheet/;
const MAX_PADDED_COLUMNS = 200;
const ENTRY_NAME = /<div class="package-entry"><h1>[^<]*<\/h1>/g;
const PICTURE_NAME = /<div class="package-entry"><h1>[^<]*\.(?:jpe?g|png|gif|[ew]mf|bmp|tiff?|svg|webp)<\/h1>/gi;
const OUTLOOK_HEADERS =
  /<body>\s*(?:<h1>[^<]*<\/h1>|<h1 \/>)\s*<dl>(?:\s*<dt>(?:From|To|Cc|Bcc|Recipients)<\/dt>\s*<dd>[^<]*<\/dd>)*/;

/** The text of a picture joins that of its page. The text of whatever else is embedded follows the last page. */
export function textOf([own, ...embedded]: Parsed[]): Text {
  const parts = partsOf(own!);
  const withPictures = [...parts];
  const rest: Parsed[] = [];
  const isOnScannedPage = scannedPageTest([own!, ...embedded]);
  for (const parsed of embedded) {
    if (isThumbnail(parsed) || isOnScannedPage(parsed)) continue;
    const page = isPicture(typeOf(parsed)) ? pageOf(parsed, parts) : undefined;
    if (page === undefined) rest.push(parsed);
    else withPictures[page] += bodyOf(parsed);
  }
  const [before = "", ...pages] = withPictures.map(plainText);
  let text = before;
  const pageStarts = pages.map((page) => {
    const start = text.length;
    text += `${page}\n`;
    return start;
  });
  const more = rest.map((parsed) => plainText(bodyOf(parsed))).filter(Boolean);
  return { text: [text, ...more].join("\n"), pageStarts };
}

/** Tells whether a picture is on a PDF's page that OCR has read as a whole. The PDF may itself be embedded. */
export function scannedPageTest(all: Parsed[]): (picture: Parsed) => boolean {
  const pathOf = (parsed: Parsed): string => valuesOf(parsed, "X-TIKA:embedded_id_path")[0] ?? "";
  const scanned = new Set<string>();
  for (const parsed of all) {
    if (!(Number(valuesOf(parsed, "pdf:ocrPageCount")[0]) > 0)) continue;
    for (const [page, part] of partsOf(parsed).entries())
      if (hasOcrText(part)) scanned.add(`${pathOf(parsed)} ${page}`);
  }
  return (picture) => {
    const holder = pathOf(picture).replace(/\/\d+$/, "");
    return scanned.has(`${holder} ${valuesOf(picture, "tika_pg:page_number")[0]}`);
  };
}

/** The XHTML before the first page, and then that of each page. So a page's index is its number. */
export function partsOf(parsed: Parsed): string[] {
  return bodyOf(parsed).split(PAGE);
}

/** The number of the page that shows a picture, if the file itself holds it and has pages. */
export function pageOf(picture: Parsed, parts: string[]): number | undefined {
  if (valuesOf(picture, "X-TIKA:embedded_depth")[0] !== "1") return undefined;
  const [number] = valuesOf(picture, "tika_pg:page_number");
  const [name] = valuesOf(picture, "resourceName");
  const page = number ? Number(number) : parts.findIndex((part) => part.includes(`src="embedded:${name}"`));
  return page > 0 && page < parts.length ? page : undefined;
}

export function bodyOf(parsed: Parsed): string {
  const xhtml = valuesOf(parsed, "X-TIKA:content").join("");
  const type = typeOf(parsed);
  const whole = xhtml.slice(xhtml.indexOf("</head>"));
  // As for any e-mail, the headers are metadata and the attachments are members. In the text they would hide the
  // signature and the start of a thread.
  if (type === OUTLOOK_TYPE) return whole.replace(OUTLOOK_HEADERS, "").replace(ENTRY_NAME, "");
  const body = isContainer(type) ? whole : whole.replace(PICTURE_NAME, "");
  if (![CSV, EXCEL, OPEN_SPREADSHEET].some((pattern) => pattern.test(type))) return body;
  return body.replace(/<table\b[^]*?<\/table>/g, (table) => linesOf(table, EXCEL.test(type)));
}

/**
 * A table with one row a line, so that its columns can be told. Tabs would not keep an empty cell's place. Tika leaves
 * out the empty cells at the end of Excel's rows, which `isPadded` puts back.
 */
function linesOf(table: string, isPadded: boolean): string {
  const rows = Array.from(table.matchAll(/<tr>([^]*?)<\/tr>/g), ([, row]) => cellsOf(row!));
  const widest = rows.reduce((most, { length }) => Math.max(most, length), 0);
  const width = isPadded && widest <= MAX_PADDED_COLUMNS ? widest : 0;
  const lines = rows
    .filter((cells) => cells.some(Boolean))
    .map((cells) => cells.join(";") + ";".repeat(Math.max(0, width - cells.length)));
  return `\n${lines.join("\n")}\n`;
}

function cellsOf(row: string): string[] {
  return Array.from(row.matchAll(/<t[dh]\b[^>]*?(?:\/>|>([^]*?)<\/t[dh]>)/g), ([, cell = ""]) => {
    const text = withoutTags(cell).replace(/\s+/g, " ").trim();
    const needsQuotes = /[";]/.test(text.replace(/&(?:amp|lt|gt|#\d+);/g, ""));
    return needsQuotes ? `"${text.replace(/"|&quot;/g, '""')}"` : text;
  });
}

/** Tika escapes every `<` and `>` in text, so tags can be told by those alone. */
function withoutTags(xhtml: string): string {
  return xhtml.replace(/<(\/?(?:a|b|i|u|s|em|strong|span|su[bp]|ins|del|font)\b)?[^>]*>/g, (_, inline) =>
    inline ? "" : "\n",
  );
}

export function plainText(xhtml: string): string {
  return withoutTags(withOcrLines(xhtml))
    .replace(/&(?:#(\d+)|(\w+));/g, (whole, code?: string, name?: string) =>
      code ? String.fromCodePoint(Number(code)) : (ENTITIES[name!] ?? whole),
    )
    .replace(/\u200b(?:(?<=^.|\s.)|(?=\s|$))/g, "")
    .replace(/\s{2,}/g, (space) => (space.includes("\n") ? "\n" : " "))
    .trim();
}
