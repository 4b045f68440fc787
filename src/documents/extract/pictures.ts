import type { Metadata } from "../catalog/record.js";

/** A picture with fewer pixels is taken for a logo or an icon, unless a line of text fits in it. */
export const FEWEST_PIXELS = 150_000;
const LINE_PIXELS = { length: 400, height: 16 };

const DRAWING = /^image\/(?:svg\+xml|[ew]mf|vnd\.(?:dwg|dxf|dgn))$/;
const READ_BY_TESSERACT = /^image\/(?:png|jpeg|tiff|gif|(?:x-ms-)?bmp|webp|jp2|jpx|x-portable-pixmap)$/;

/** Whether the type is one of pixels. Tika reads the text of a drawing without OCR. */
export function isPicture(type: string): boolean {
  return type.startsWith("image/") && !DRAWING.test(type);
}

export function isReadByTesseract(type: string): boolean {
  return READ_BY_TESSERACT.test(type);
}

export interface Size {
  width: number;
  height: number;
}

/** A picture's size in pixels, by Tika's metadata of it. A side that is not known is NaN. */
export function sizeOf(raw: Metadata["raw"]): Size {
  const side = (...names: string[]): number => parseInt(raw.find(({ name }) => names.includes(name))?.value ?? "");
  return {
    width: side("tiff:ImageWidth", "Image Width", "Width"),
    height: side("tiff:ImageLength", "Image Height", "Height"),
  };
}

/** A picture of unknown size counts as large. */
export function pixelsOf(raw: Metadata["raw"]): number {
  const { width, height } = sizeOf(raw);
  return width * height || FEWEST_PIXELS;
}

/** Whether a picture has room for a line of text, however few pixels it has, as a screenshot or a strip of a scan does. */
export function fitsLine({ width, height }: Size): boolean {
  return Math.max(width, height) >= LINE_PIXELS.length && Math.min(width, height) >= LINE_PIXELS.height;
}
