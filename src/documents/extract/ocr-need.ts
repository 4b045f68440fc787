import type { Parsed } from "../../clients/tika.js";
import type { Remark } from "../../schema/documents/documents.js";
import { hasOcrText, isUncertain } from "./hocr.js";
import { isThumbnail, rawOf, typeOf, valuesOf } from "./parsed.js";
import { FEWEST_PIXELS, fitsLine, isPicture, isReadByTesseract, pixelsOf, sizeOf } from "./pictures.js";
import { bodyOf, pageOf, partsOf, scannedPageTest } from "./text.js";

// Decides what of a file needs OCR, and judges afterwards whether OCR has read that.

export interface OcrNeed {
  /** The pages that have no text, or are mostly a picture. */
  pages: number[];
  /** The pages whose pictures are in JPEG 2000, which Tika draws as blank unless it has been given a decoder. */
  jpeg2000Pages: number[];
  /** How many pictures beside text are to be read one by one, small ones included. */
  pictures: number;
  /** Tika can draw either the pages that have no text, or all pages. */
  drawsAllPages: boolean;
  /** Some page's text is there, but in a font that does not say which letters it shows. */
  hasUnmappedText: boolean;
}

interface Picture {
  parsed: Parsed;
  page?: number;
  isLarge: boolean;
}

/** Tika's own rule for when a page is worth OCR. */
const FEWEST_CHARACTERS = 10;
/** A stamp, a fax header or a footer has no more. */
const MAX_STAMP_CHARACTERS = 300;
/** How many doubtful characters OCR must find before they count as text. A photo yields more by chance than paper does. */
export const FEWEST_DOUBTFUL = { image: 1, page: 15, picture: 40 };
const FEWEST_STRIPS = 4;
const MAX_SHORT_PAGES = 50;
const MAX_LISTED_PAGES = 50;

export const NO_OCR_NEED: OcrNeed = {
  pages: [],
  jpeg2000Pages: [],
  pictures: 0,
  drawsAllPages: false,
  hasUnmappedText: false,
};

/** `textLayers` counts the pages that an OCR program has been over. `hasText` is whether there is text without OCR. */
export function ocrNeedOf(all: Parsed[], textLayers: number, hasText: boolean): OcrNeed | undefined {
  const own = all[0]!;
  if (isPicture(typeOf(own))) return isReadByTesseract(typeOf(own)) ? NO_OCR_NEED : undefined;
  const characters = valuesOf(own, "pdf:charsPerPage").map(Number);
  const isSparse = (page?: number): boolean => page !== undefined && characters[page - 1]! <= MAX_STAMP_CHARACTERS;
  const pictures = picturesOf(all);
  const empty = new Set(pagesWithoutText(own));
  const wanted = pictures.filter(({ isLarge }) => isLarge || !hasText);
  // It is not known which pages have the layers. If some page must lack one, it is taken to be one with little text.
  const pagesWithBoth = new Set(wanted.flatMap(({ page }) => (page === undefined || empty.has(page) ? [] : page)));
  const hasLayer = (page?: number): boolean =>
    textLayers > 0 && pagesWithBoth.has(page!) && (textLayers >= pagesWithBoth.size || !isSparse(page));
  const unread = wanted.filter(({ page }) => !hasLayer(page));
  const sparse = unread.flatMap(({ page }) => (isSparse(page) ? page! : []));
  const pages = [...new Set([...empty, ...sparse])].sort((a, b) => a - b);
  // Drawing all pages of a long report for the sake of a few would be slow. Their pictures are read instead, unless
  // those are strips, which cut through lines.
  const hasStrips = sparse.some((page, i) => page === sparse[i + FEWEST_STRIPS - 1]);
  const isWorthDrawing = 2 * pages.length >= characters.length || (hasStrips && characters.length <= MAX_SHORT_PAGES);
  const drawsAllPages = pages.length > empty.size && isWorthDrawing;
  const isDrawn = (page?: number): boolean => page !== undefined && (drawsAllPages || empty.has(page));
  const readsPictures = unread.some(({ page }) => !isDrawn(page));
  if (!readsPictures && !drawsAllPages && all.every((parsed) => pagesWithoutText(parsed).length === 0))
    return undefined;
  return {
    pages,
    jpeg2000Pages: unread.flatMap(({ parsed, page }) => (/\/jp[2x]$/.test(typeOf(parsed)) ? (page ?? []) : [])),
    pictures: readsPictures ? pictures.length : 0,
    drawsAllPages,
    hasUnmappedText: all.some((parsed) => unmappedPages(parsed).length > 0),
  };
}

/** Whether OCR, if it is forced, has anything to look at. */
export function isScannable(all: Parsed[]): boolean {
  const types = all.filter((parsed) => !isThumbnail(parsed)).map(typeOf);
  return types.some((type) => type === "application/pdf" || isReadByTesseract(type));
}

/** As in "Page 2 needs OCR". */
export function describeNeed({ pages, pictures }: OcrNeed): string {
  if (pages.length > 0) return `${pageList(pages)} needs OCR`;
  return pictures > 0 ? "A picture in it needs OCR" : "It needs OCR";
}

/** The warning for an image that no OCR will read. A small one may be an icon. */
export function unreadImageWarnings(own: Parsed): Remark[] {
  const type = typeOf(own);
  if (!isPicture(type) || isReadByTesseract(type) || pixelsOf(rawOf(own)) < FEWEST_PIXELS) return [];
  return [{ code: "PICTURE_NOT_READ", message: `OCR cannot read ${type}` }];
}

/** What is still missing or doubtful in the result of OCR. */
export function ocrWarningsOf(all: Parsed[], need: OcrNeed): Remark[] {
  const [own, ...embedded] = all as [Parsed, ...Parsed[]];
  const parts = partsOf(own);
  const isOnScannedPage = scannedPageTest(all);
  const pictures = picturesOf(all).filter(({ parsed, isLarge }) => isLarge && !isOnScannedPage(parsed));
  const warnings: Remark[] = [];

  const wasRead = (page: number): boolean =>
    hasOcrText(parts[page] ?? "") || pictures.some((picture) => picture.page === page && wasScanned(picture.parsed));
  const blank = [...new Set(need.jpeg2000Pages)].filter((page) => !wasRead(page));
  if (blank.length > 0)
    warnings.push({
      code: "PICTURE_NOT_READ",
      message: `${pageList(blank)} has a picture in JPEG 2000, which Tika did not read`,
    });
  const passedOver = need.pictures > 0 ? pictures.find(({ parsed }) => !wasScanned(parsed)) : undefined;
  if (passedOver)
    warnings.push({
      code: "PICTURE_NOT_READ",
      message: `It has a picture in ${typeOf(passedOver.parsed)}, which OCR did not read`,
    });

  const isImage = isPicture(typeOf(own));
  const fewest = isImage && pixelsOf(rawOf(own)) >= FEWEST_PIXELS ? FEWEST_DOUBTFUL.image : FEWEST_DOUBTFUL.page;
  const scanned = new Set(need.pages);
  const doubtful = parts.flatMap((part, page) =>
    isUncertain(part, isImage || scanned.has(page) ? fewest : FEWEST_DOUBTFUL.picture) ? page : [],
  );
  const isPartDoubtful =
    pictures.some(({ parsed }) => isUncertain(bodyOf(parsed), FEWEST_DOUBTFUL.picture)) ||
    embedded.some((parsed) => !isPicture(typeOf(parsed)) && isUncertain(bodyOf(parsed), FEWEST_DOUBTFUL.page));
  if (doubtful.length > 0 || isPartDoubtful) {
    const what = isImage ? "It" : doubtful.length > 0 ? pageList(doubtful) : "A picture in it";
    const message = `${what} was read with little confidence. It may be upside down, faint, handwritten or in another language`;
    warnings.push({ code: "OCR_UNCERTAIN", message });
  }
  return warnings;
}

/** A scanner may store a page as many strips, so a page's pictures count together. */
function picturesOf([own, ...embedded]: Parsed[]): Picture[] {
  const found = embedded.filter((parsed) => isPicture(typeOf(parsed)) && !isThumbnail(parsed));
  const parts = found.length > 0 ? partsOf(own!) : [];
  const pictures = found.map((parsed) => ({ parsed, page: pageOf(parsed, parts), pixels: pixelsOf(rawOf(parsed)) }));
  const pixelsByPage = new Map<number | undefined, number>();
  for (const { page, pixels } of pictures) if (page) pixelsByPage.set(page, (pixelsByPage.get(page) ?? 0) + pixels);
  return pictures.map(({ parsed, page, pixels }) => ({
    parsed,
    page,
    isLarge: (pixelsByPage.get(page) ?? pixels) >= FEWEST_PIXELS || fitsLine(sizeOf(rawOf(parsed))),
  }));
}

function wasScanned(picture: Parsed): boolean {
  const reachedOcr = valuesOf(picture, "X-TIKA:Parsed-By").some((parser) => parser.endsWith("TesseractOCRParser"));
  return reachedOcr && valuesOf(picture, "X-TIKA:EXCEPTION:embedded_exception").length === 0;
}

function pagesWithoutText(parsed: Parsed): number[] {
  const empty = valuesOf(parsed, "pdf:charsPerPage").flatMap((count, i) =>
    Number(count) < FEWEST_CHARACTERS ? i + 1 : [],
  );
  return [...empty, ...unmappedPages(parsed)];
}

function unmappedPages(parsed: Parsed): number[] {
  const unmapped = valuesOf(parsed, "pdf:unmappedUnicodeCharsPerPage");
  return valuesOf(parsed, "pdf:charsPerPage").flatMap((count, i) =>
    Number(unmapped[i]) > Number(count) / 2 ? i + 1 : [],
  );
}

function pageList(pages: number[]): string {
  return `Page ${pages.slice(0, MAX_LISTED_PAGES).join(", ")}`;
}
