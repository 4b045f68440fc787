import { zipSync } from "fflate";

const MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main";
const RELATED = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";

const escaped = (text) => text.replace(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`);
const relationships = (list) =>
  `<Relationships>${list.map(([id, kind, target]) => `<Relationship Id="${id}" Type="${RELATED}/${kind}" Target="${target}"/>`).join("")}</Relationships>`;

/** `{ xml }` is a cell's XML after its reference, as in ` t="e"><v>#N/A</v>`. */
function cellOf(value, reference) {
  if (value === null) return "";
  if (typeof value === "string") return `<c r="${reference}" t="inlineStr"><is><t>${escaped(value)}</t></is></c>`;
  if (typeof value === "boolean") return `<c r="${reference}" t="b"><v>${Number(value)}</v></c>`;
  return `<c r="${reference}"${value.xml ?? `><v>${value}</v>`}</c>`;
}

export function rowsXml(rows) {
  const cellsOf = (row, number) => row.map((value, i) => cellOf(value, `${String.fromCharCode(65 + i)}${number}`));
  return rows.map((row, i) => `<row r="${i + 1}">${cellsOf(row, i + 1).join("")}</row>`).join("");
}

/**
 * A workbook with these sheets, each given as rows or as their XML. `formats` are the ids or codes of the styles from 1 on,
 * `strings` the content of each shared string, and `edit` changes each part.
 */
export function workbookOf(
  sheets,
  { formats = [], strings = [], settings = "", below = "", edit = (xml) => xml } = {},
) {
  const names = Object.keys(sheets);
  const idOf = (format, i) => (typeof format === "number" ? format : 164 + i);
  const codes = formats.map((format, i) =>
    typeof format === "number" ? "" : `<numFmt numFmtId="${idOf(format, i)}" formatCode="${escaped(format)}"/>`,
  );
  const styles = [0, ...formats.map(idOf)].map((id) => `<xf numFmtId="${id}"/>`);
  const tabs = names.map((name, i) => `<sheet name="${escaped(name)}" sheetId="${i + 1}" r:id="s${i}"/>`);
  const parts = {
    "[Content_Types].xml": "<Types/>",
    "_rels/.rels": relationships([["w", "officeDocument", "xl/workbook.xml"]]),
    "xl/workbook.xml": `<workbook xmlns="${MAIN}" xmlns:r="${RELATED}">${settings}<sheets>${tabs.join("")}</sheets></workbook>`,
    "xl/_rels/workbook.xml.rels": relationships([
      ["t", "sharedStrings", "sharedStrings.xml"],
      ["f", "styles", "/xl/styles.xml"],
      ...names.map((_, i) => [`s${i}`, "worksheet", `worksheets/sheet${i}.xml`]),
    ]),
    "xl/styles.xml": `<styleSheet xmlns="${MAIN}"><numFmts>${codes.join("")}</numFmts><cellStyleXfs><xf numFmtId="14"/></cellStyleXfs><cellXfs>${styles.join("")}</cellXfs></styleSheet>`,
    "xl/sharedStrings.xml": `<sst xmlns="${MAIN}">${strings.map((string) => `<si>${string}</si>`).join("")}</sst>`,
  };
  Object.values(sheets).forEach((rows, i) => {
    const data = typeof rows === "string" ? rows : rowsXml(rows);
    parts[`xl/worksheets/sheet${i}.xml`] =
      `<worksheet xmlns="${MAIN}"><sheetData>${data}</sheetData>${below}</worksheet>`;
  });
  const files = Object.entries(parts).map(([path, xml]) => [path, Buffer.from(edit(xml, path))]);
  return Buffer.from(zipSync(Object.fromEntries(files), { mtime: "2026-06-01", level: 1 }));
}
