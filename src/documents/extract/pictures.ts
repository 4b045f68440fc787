import type { Metadata } from "../catalog/record.js";

/** A picture with fewer pixels is taken for a logo or an icon. */
export const FEWEST_PIXELS = 150_000;

const DRAWING = /^image\/(?:svg\+xml|[ew]mf|vnd\.(?:dwg|dxf|dgn))$/;
const READ_BY_TESSERACT = /^image\/(?:png|jpeg|tiff|gif|(?:x-ms-)?bmp|webp|jp2|jpx|x-portable-pixmap)$/;

/** Whether the type is one of pixels. Tika reads the text of a drawing without OCR. */
export function isPicture(type: string): boolean {
  return type.startsWith("image/") && !DRAWING.test(type);
}

export function isReadByTesseract(type: string): boolean {
  return READ_BY_TESSERACT.test(type);
}

/** A picture's pixels, by Tika's metadata of it. One of unknown size counts as large. */
export function pixelsOf(raw: Metadata["raw"]): number {
  const side = (...names: string[]): number => parseInt(raw.find(({ name }) => names.includes(name))?.value ?? "");
  const width = side("tiff:ImageWidth", "Image Width", "Width");
  const height = side("tiff:ImageLength", "Image Height", "Height");
  return width * height || FEWEST_PIXELS;
}
