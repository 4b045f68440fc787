import { constants, inflateSync } from "node:zlib";
import { MIB } from "../../lib/limits.js";
import { FEWEST_PIXELS, fitsLine } from "./pictures.js";

// Tika goes over each page once more to find the angles of its text, and once more to list its pictures. A quick look
// at a PDF's streams shows that most files need neither.

export interface PdfSurvey {
  mayHaveTurnedText: boolean;
  /** Whether it may have pictures that are large enough to hold text. */
  mayHavePictures: boolean;
  /** How many streams have invisible text, which is how OCR programs put their reading over a scanned page. */
  textLayers: number;
}

/** What must be assumed of a PDF that cannot be looked into. */
export const UNSURVEYED: PdfSurvey = { mayHaveTurnedText: true, mayHavePictures: true, textLayers: 0 };

/** The survey blocks the event loop, so it gives up after this much. */
const MAX_SURVEYED_BYTES = 8 * MIB;
const NUMBER = String.raw`[-+.\d]{1,40}`;
/** The operators `cm` and `Tm`, with the first two of their six operands. */
const MATRIX_OPERATOR = new RegExp(String.raw`[cT]m(?<=(${NUMBER})\s+(${NUMBER})(?:\s+${NUMBER}){4}\s*[cT]m)`, "g");
const MATRIX_ENTRY = new RegExp(String.raw`Matrix\s*\[\s*(${NUMBER})\s+(${NUMBER})`, "g");
/** A turned page, a matrix that is stored elsewhere, or a negative font size. */
const OTHER_TURN = /\/Rotate\s*[-+]?0*[1-9]|\/Matrix\s+\d|Tf(?<=-[.\d]+\s*Tf)/;
/** The operators that save, restore and change the scale, and the one that draws a picture or a form. */
const DRAWING_OPERATOR = new RegExp(
  String.raw`(?<![\w/])(?:q|Q|Do|cm(?<=(${NUMBER})\s+(${NUMBER})\s+(${NUMBER})\s+(${NUMBER})(?:\s+${NUMBER}){2}\s+cm))\b`,
  "g",
);
/** In square points: about 6 by 3 cm. Pictures that take less of a page are logos, however many pixels they have. */
const LEAST_AREA = 15_000;
/** In points: 10 cm. A picture this wide may be a line of text, however low it is. */
const LEAST_WIDTH = 283;
/** A form or a pattern is drawn at a scale that another stream sets. */
const NESTED = /\/BBox\b/;
const INVISIBLE_TEXT = /Tr(?<=\b3\s+Tr)/;
const INLINE_PICTURE = /\bBI\s*\//;
const ENCRYPTED_OR_ATTACHED = /\/(?:Encrypt|EF|EmbeddedFiles?)\b/;
const PICTURE = /\/Subtype\s*\/Image\b/;
/** Fonts, metadata, colour profiles and cross-references. */
const DRAWS_NOTHING =
  /\/Length1\b|\/Subtype\s*\/(?:Type1C|CIDFontType0C|OpenType|XML)\b|\/Type\s*\/XRef\b|\/Alternate\b/;
const DEFLATED = /\/Filter\s*(?:\/FlateDecode|\[\s*\/FlateDecode\s*\])/;

export function isPdf(bytes: Buffer): boolean {
  return bytes.toString("latin1", 0, 5) === "%PDF-";
}

/** It errs only towards `true` in what a PDF may have. */
export function surveyPdf(pdf: Buffer): PdfSurvey {
  let mayHaveTurnedText = false;
  let textLayers = 0;
  let hasInlinePicture = false;
  let pixels = 0;
  let hasRoomForLine = false;
  const drawings: { content: string; isNested: boolean }[] = [];
  let room = MAX_SURVEYED_BYTES;
  for (const { objects, stream } of partsOf(pdf)) {
    room -= objects.length;
    if (room <= 0) return { ...UNSURVEYED, textLayers };
    const before = objects.toString("latin1");
    const dictionary = before.slice(Math.max(0, before.lastIndexOf("obj")));
    const isPicture = PICTURE.test(dictionary);
    if (isPicture) {
      const size = { width: sideOf(dictionary, "Width"), height: sideOf(dictionary, "Height") };
      pixels += size.width * size.height;
      hasRoomForLine ||= fitsLine(size);
    }
    const content = !stream || isPicture || DRAWS_NOTHING.test(dictionary) ? "" : decoded(stream, dictionary, room);
    if (content === undefined) return { ...UNSURVEYED, textLayers };
    room -= content.length;
    for (const source of [before, content]) {
      if (ENCRYPTED_OR_ATTACHED.test(source)) return { ...UNSURVEYED, textLayers };
      mayHaveTurnedText ||= turns(source);
    }
    if (INVISIBLE_TEXT.test(content)) textLayers++;
    hasInlinePicture ||= INLINE_PICTURE.test(content);
    if (/\sDo\b/.test(content)) drawings.push({ content, isNested: NESTED.test(dictionary) });
  }
  const hasLargePicture =
    (pixels >= FEWEST_PIXELS || hasRoomForLine) &&
    drawings.some(({ content, isNested }) => isNested || drawsLarge(content));
  return { mayHaveTurnedText, mayHavePictures: hasInlinePicture || hasLargePicture, textLayers };
}

/** Whether a page's pictures are large. Each is a unit square, scaled by the matrices in force. */
function drawsLarge(content: string): boolean {
  const unit = { area: 1, width: 1 };
  const saved: (typeof unit)[] = [];
  let scale = unit;
  let area = 0;
  for (const [operator, ...operands] of content.matchAll(DRAWING_OPERATOR)) {
    if (operator === "q") saved.push(scale);
    else if (operator === "Q") scale = saved.pop() ?? unit;
    else if (operator === "cm") {
      const [a, b, c, d] = operands.map(Number) as [number, number, number, number];
      scale = { area: scale.area * Math.abs(a * d - b * c), width: scale.width * Math.hypot(a, b) };
    } else if (scale.width >= LEAST_WIDTH) return true;
    else area += scale.area;
  }
  return Number.isNaN(area) || area >= LEAST_AREA;
}

/** Each stream, with the objects between it and the stream before. The last of those is its dictionary. */
function* partsOf(pdf: Buffer): Generator<{ objects: Buffer; stream?: Buffer }> {
  let from = 0;
  for (let at = pdf.indexOf("stream"); at >= 0; at = pdf.indexOf("stream", Math.max(from, at + 1))) {
    const [keyword] = /^stream *(?:\r\n?|\n)/.exec(pdf.toString("latin1", at, at + 16)) ?? [];
    if (!keyword) continue;
    const found = pdf.indexOf("endstream", at);
    const end = found < 0 ? pdf.length : found;
    yield { objects: pdf.subarray(from, at), stream: pdf.subarray(at + keyword.length, end) };
    from = end + "endstream".length;
  }
  yield { objects: pdf.subarray(from) };
}

/** Undefined for a stream that is damaged, too large, or encoded in a rare way. */
function decoded(stream: Buffer, dictionary: string, maxBytes: number): string | undefined {
  if (!dictionary.includes("/Filter")) return stream.length > maxBytes ? undefined : stream.toString("latin1");
  if (!DEFLATED.test(dictionary) || dictionary.includes("/DecodeParms")) return undefined;
  try {
    return inflateSync(stream, { maxOutputLength: maxBytes, finishFlush: constants.Z_SYNC_FLUSH }).toString("latin1");
  } catch {
    return undefined;
  }
}

/** A size that is stored in another object counts as large. */
function sideOf(dictionary: string, key: "Width" | "Height"): number {
  const found = new RegExp(String.raw`/${key}\s+(\d+)\s*[/>]`).exec(dictionary);
  return found ? Number(found[1]) : FEWEST_PIXELS;
}

/** A matrix `a b c d e f` keeps lines running from left to right if `a` is positive and `b` is zero. */
function turns(source: string): boolean {
  for (const pattern of [MATRIX_OPERATOR, MATRIX_ENTRY])
    for (const [, a, b] of source.matchAll(pattern)) if (!(Number(a) > 0 && Number(b) === 0)) return true;
  return OTHER_TURN.test(source);
}
