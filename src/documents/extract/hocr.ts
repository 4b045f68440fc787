// Tesseract's hOCR output, as Tika passes it on: a span for each line, and in it one for each word with its confidence.

const WORD = /<span class="ocrx_word"[^>]*?x_wconf (\d+)[^>]*>((?:[^<]|<\/?(?:strong|em)>)*)<\/span>/g;
const LINE = new RegExp(String.raw`<span class="ocr_\w+"[^>]*>(?:\s*${WORD.source})+\s*</span>`, "g");
const TERM = /[\p{L}\p{N}]+/gu;
/** Out of 100. Clean print gets over 90, and text that is upside down or mirrored about 40. */
const LEAST_CONFIDENCE = 55;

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

function termsOf(text: string): string[] {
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

/** Whether OCR was unsure of a page or picture. Fewer letters and digits than `fewestCharacters` are taken for specks. */
export function isUncertain(xhtml: string, fewestCharacters: number): boolean {
  return xhtml.split('<div class="ocr_page"').some((page) => {
    let characters = 0;
    let confidence = 0;
    for (const word of wordsIn(page)) {
      const { length } = termsOf(word.text).join("");
      characters += length;
      confidence += length * word.confidence;
    }
    return characters >= fewestCharacters && confidence / characters < LEAST_CONFIDENCE;
  });
}
