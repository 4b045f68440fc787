import { readFileSync } from "node:fs";
import { deflateSync } from "node:zlib";
import { expect, test } from "vitest";
import { isCutOff } from "../../../src/documents/extract/cut-off.js";
import { surveyPdf } from "../../../src/documents/extract/pdf-survey.js";

const PLAIN = { mayHaveTurnedText: false, mayHavePictures: false, textLayers: 0 };
const TURNED = { ...PLAIN, mayHaveTurnedText: true };
const PICTURED = { ...PLAIN, mayHavePictures: true };
const UNKNOWN = { ...PICTURED, mayHaveTurnedText: true };

function pdfOf(content, dictionary = "") {
  const head = `%PDF-1.7\n1 0 obj\n<</Filter/FlateDecode${dictionary}>>\nstream\n`;
  return Buffer.concat([Buffer.from(head), deflateSync(content), Buffer.from("\nendstream\nendobj\n%%EOF\n")]);
}

const pictureOf = (size, drawing = "q 500 0 0 150 40 40 cm /P Do Q", dictionary = "") =>
  Buffer.concat([pdfOf("", `/Subtype/Image${size}`), pdfOf(drawing, dictionary)]);
const LARGE = "/Width 1000/Height 300";

test.each([
  ["upright text", pdfOf("BT 1 0 0 1 40 780 Tm (5 cm) Tj ET"), PLAIN],
  ["slanted letters on a flipped page", pdfOf("1 0 0 -1 0 842 cm BT 1 0 .2 -1 40 60 Tm ET"), PLAIN],
  ["a logo", pictureOf("/Width 200/Height 100"), PLAIN],
  ["a logo of many pixels", pictureOf(LARGE, "q 9 0 0 9 0 0 cm Q .1 0 0 .1 0 0 cm 1000 0 0 300 0 0 cm /P Do"), PLAIN],
  ["a scan in strips", pictureOf(LARGE, "q 600 0 0 8 0 0 cm /P Do Q ".repeat(100)), PICTURED],
  ["one line of a scan", pictureOf("/Width 900/Height 40", "400 0 0 18 0 0 cm /P Do"), PICTURED],
  ["a rule across the page", pictureOf("/Width 900/Height 2", "400 0 0 1 0 0 cm /P Do"), PLAIN],
  ["a picture in a form", pictureOf(LARGE, "/P Do", "/Subtype/Form/BBox[0 0 1 1]"), PICTURED],
  ["a page that is not turned", pdfOf("<</Rotate 0>>", "/Type/ObjStm"), PLAIN],
  ["sideways text", pdfOf("BT 0 1 -1 0 40 780 Tm ET"), TURNED],
  ["an upside-down page", pdfOf("-1 0 0 -1 595 842\ncm"), TURNED],
  ["a negative font size", pdfOf("/F1 -12 Tf"), TURNED],
  ["a turned form", pdfOf("", "/Matrix [0.7 0.7 -0.7 0.7 0 0]"), TURNED],
  ["a turned page in an object stream", pdfOf("<</Rotate 90>>", "/Type/ObjStm"), TURNED],
  ["a large picture", pictureOf(LARGE), PICTURED],
  ["a picture whose size is elsewhere", pictureOf("/Width 7 0 R/Height 300"), PICTURED],
  ["an inline picture", pdfOf("q BI /W 9 ID x EI Q"), PICTURED],
  ["invisible text", pdfOf("BT 3 Tr ET"), { ...PLAIN, textLayers: 1 }],
  ["an attachment", pdfOf("<</EF<</F 2 0 R>>>>", "/Type/ObjStm"), UNKNOWN],
  ["encryption", pdfOf("", "/Encrypt 2 0 R"), UNKNOWN],
  ["a rare encoding", Buffer.from("%PDF-1.4\n1 0 obj <</Filter/LZWDecode>> stream\nxx\nendstream"), UNKNOWN],
  ["a stream that inflates without end", pdfOf(Buffer.alloc(20e6)), UNKNOWN],
])("the survey of a PDF with %s", (_, pdf, survey) => {
  expect(surveyPdf(pdf)).toEqual(survey);
});

test.each([
  ["%PDF-1.4\n1 0 obj\n%%EOF\n\0\0<html>added by a server</html>", false],
  ["%PDF-1.4\n%%EOF\n2 0 obj\n%%EOF", false],
  ["%PDF-1.4\n%%EOF\n2 0 obj\n<</Length", true],
])("whether %j is cut off", (pdf, expected) => {
  expect(isCutOff(Buffer.from(pdf), "application/pdf")).toBe(expected);
});

test.each([
  ["fax.tif", "image/tiff"],
  ["note.gif", "image/gif"],
])("%s is cut off wherever it is cut before its last bytes", (name, type) => {
  const whole = readFileSync(`test/documents/samples/${name}`);
  expect(isCutOff(whole, type)).toBe(false);
  const lengths = Array.from({ length: whole.length - 32 }, (_, i) => i + 8);
  expect(lengths.filter((length) => !isCutOff(whole.subarray(0, length), type))).toEqual([]);
});
