// Tesseract's hOCR output, as Tika passes it on: a span for each line, and in it one for each word with its confidence.

const WORD = /<span class="ocrx_word"[^>]*?x_wconf (\d+)[^>]*>((?:[^<]|<\/?(?:strong|em)>)*)<\/span>/g;
const LINE = new RegExp(String.raw`<span class="ocr_\w+"[^>]*>(?:\s*${WORD.source})+\s*</span>`, "g");
const TERM = /[\p{L}\p{N}]+/gu;
/** Out of 100. Clean print gets over 90, and text that is upside down or mirrored about 40. */
const LEAST_CONFIDENCE = 55;
/** A signature, a logo or a photo on a page yields shorter lines, and fewer. */
const FULL_LINE_CHARACTERS = 15;
const FEWEST_IN_DOUBTFUL_LINES = 40;
const PAGE_START = '<div class="ocr_page"';

interface Word {
  /** Escaped, as in XHTML. */
  text: string;
  confidence: number;
}

function wordsIn(xhtml: string): Word[] {
  return Array.from(xhtml.matchAll(WORD), ([, confidence, text]) => ({
    text: text!.replace(/<[^>]*>/g, ""),
    confidence: Number(confidence),
  }));
}

export function termsOf(text: string): string[] {
  return text.toLowerCase().match(TERM) ?? [];
}

export function hasOcrText(xhtml: string): boolean {
  return xhtml.includes('<span class="ocrx_word"');
}

/** Makes a paragraph of each line that OCR read. A line is left out if the page's own text has its words already. */
export function withOcrLines(page: string): string {
  if (!hasOcrText(page)) return page;
  const known = new Set(termsOf(page.replace(LINE, "").replace(/<[^>]*>/g, " ")));
  const isKnown = ({ text }: Word): boolean => termsOf(text).every((term) => known.has(term));
  return page.replace(LINE, (line) => {
    const words = wordsIn(line);
    const misread = words.filter((word) => !isKnown(word));
    const isRepeat = 2 * misread.length < words.length && misread.every((word) => word.confidence < LEAST_CONFIDENCE);
    return isRepeat ? "" : `<p>${words.map(({ text }) => text).join(" ")}</p>`;
  });
}

/**
 * Whether OCR was unsure of a page or picture, or of some full lines in it. Fewer letters and digits than
 * `fewestCharacters` are taken for specks.
 */
export function isUncertain(xhtml: string, fewestCharacters: number): boolean {
  return xhtml.split(PAGE_START).some((page) => {
    const words = wordsIn(page);
    if (charactersIn(words) >= fewestCharacters && isDoubtful(words)) return true;
    const doubtful = linesIn(page).filter((line) => charactersIn(line) >= FULL_LINE_CHARACTERS && isDoubtful(line));
    return charactersIn(doubtful.flat()) >= FEWEST_IN_DOUBTFUL_LINES;
  });
}

/** The text of each page or picture that OCR read, without its doubtful lines. */
export function legibleTextsOf(xhtml: string): string[] {
  return xhtml.split(PAGE_START).map((page) =>
    linesIn(page)
      .filter((line) => !isDoubtful(line))
      .flatMap((line) => line.map(({ text }) => text))
      .join(" "),
  );
}

function linesIn(xhtml: string): Word[][] {
  return (xhtml.match(LINE) ?? []).map(wordsIn);
}

function charactersIn(words: Word[]): number {
  return words.reduce((sum, { text }) => sum + termsOf(text).join("").length, 0);
}

function isDoubtful(words: Word[]): boolean {
  const confidence = words.reduce((sum, word) => sum + charactersIn([word]) * word.confidence, 0);
  return confidence / charactersIn(words) < LEAST_CONFIDENCE;
}
