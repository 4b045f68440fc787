import { posix } from "node:path";
import { HarvesterError } from "../../lib/problem.js";
import { quote } from "../../lib/words.js";
import { HEAD_BYTES, headOf } from "../content.js";
import type { Input } from "../read-context.js";
import { type ArchiveEntry, expansionLimit, openArchive } from "../zip/archive.js";
import { COMPOUND_START, compoundFileError, damaged, otherKind } from "./errors.js";
import { type Attributes, isTrue, parseSmallPart } from "./part-parser.js";
import { SharedStrings } from "./shared-strings.js";
import { SheetKernel } from "./sheet-kernel.js";
import { type NumberStyle, readStyles } from "./styles.js";

export interface Sheet {
  name: string;
  /** Its place among the tabs, from 1. */
  number: number;
  isHidden: boolean;
  part: ArchiveEntry;
}

export interface Workbook {
  sheets: Sheet[];
  kernel: SheetKernel;
  strings: SharedStrings;
  styles: NumberStyle[];
  is1904: boolean;
  /** Whether it asks to be calculated when it is opened, as do those written by libraries that calculate nothing. */
  awaitsCalculation: boolean;
  /** How much text a sheet may give. Shared strings and empty cells let that exceed the size of its XML. */
  maxTextLength: number;
}

interface Relationship {
  id?: string;
  /** The last word of its type, in which transitional and strict workbooks agree. */
  kind: string;
  path: string;
}

/** A ZIP of parts. Their names are compared without case. */
class Package {
  private readonly parts: Map<string, ArchiveEntry>;

  constructor(entries: ArchiveEntry[]) {
    this.parts = new Map(entries.map((entry) => [keyOf(entry.path), entry]));
    if (this.parts.size < entries.length) throw damaged("two of its parts have the same name");
  }

  has(path: string): boolean {
    return this.parts.has(keyOf(path));
  }

  get(path: string): ArchiveEntry {
    const part = this.parts.get(keyOf(path));
    if (!part) throw damaged(`it lacks the part ${quote(path)}`);
    return part;
  }

  /** The parts that `path` refers to. The empty path stands for the package itself. */
  async relationshipsOf(path: string): Promise<Relationship[]> {
    const { dir, base } = posix.parse(path);
    const found: Relationship[] = [];
    await parseSmallPart(this.get(`${dir}/_rels/${base}.rels`), (name, { Id, Type = "", Target = "" }) => {
      if (name !== "Relationship") return;
      found.push({ id: Id, kind: posix.basename(Type), path: posix.resolve("/", dir, Target.replaceAll("\\", "/")) });
    });
    return found;
  }
}

/** Reads all of a workbook but its sheets' cells. */
export async function openWorkbook(input: Input): Promise<Workbook> {
  const start = await headOf(input.bytes(0, Math.min(input.size, COMPOUND_START.length)), Infinity);
  if (start.bytes.toString("latin1") === COMPOUND_START)
    throw compoundFileError((await headOf(input.bytes(0, Math.min(input.size, HEAD_BYTES)), Infinity)).bytes);
  const parts = new Package(await openArchive(input));
  const path = await workbookPath(parts);

  const listed: Attributes[] = [];
  let root: string | undefined;
  let is1904 = false;
  let awaitsCalculation = false;
  await parseSmallPart(parts.get(path), (name, attributes) => {
    root ??= name;
    if (root !== "workbook") throw notWorkbook("another kind of Office document");
    if (name === "sheet") listed.push(attributes);
    if (name === "workbookPr") is1904 = isTrue(attributes.date1904);
    if (name === "calcPr") awaitsCalculation = isTrue(attributes.fullCalcOnLoad);
  });

  const related = await parts.relationshipsOf(path);
  const byId = new Map(related.map((relationship) => [relationship.id, relationship]));
  const sheets = listed.flatMap((attributes, index): Sheet[] => {
    const { name = "", state = "visible" } = attributes;
    const id = Object.entries(attributes).find(([key]) => key.endsWith(":id"))?.[1];
    // A module of macros is listed as a sheet with no part.
    if (id === "") return [];
    const relationship = byId.get(id);
    if (!relationship) throw damaged(`it lacks the part of the sheet ${quote(name)}`);
    return [{ name, number: index + 1, isHidden: state !== "visible", part: parts.get(relationship.path) }];
  });
  // Some writers refer to shared strings that they never write. Without its styles, a date would read as a number.
  const partOf = (wanted: string): ArchiveEntry | undefined => {
    const relationship = related.find(({ kind }) => kind === wanted);
    return relationship && (wanted === "styles" || parts.has(relationship.path))
      ? parts.get(relationship.path)
      : undefined;
  };
  const kernel = new SheetKernel();
  const strings = await SharedStrings.read(partOf("sharedStrings"), kernel.memory);
  const styles = await readStyles(partOf("styles"));
  kernel.configure({ stringCount: strings.count, styles, is1904, awaitsCalculation });
  return {
    sheets,
    kernel,
    strings,
    styles,
    is1904,
    awaitsCalculation,
    maxTextLength: expansionLimit(input.size),
  };
}

async function workbookPath(parts: Package): Promise<string> {
  if (parts.has("mimetype") && parts.has("content.xml")) throw otherKind("an OpenDocument file (.ods)");
  const top = parts.has("_rels/.rels") ? await parts.relationshipsOf("") : [];
  const path = top.find(({ kind }) => kind === "officeDocument")?.path;
  if (path === undefined) throw notWorkbook("a ZIP archive");
  if (path.endsWith(".bin")) throw otherKind("a binary workbook (.xlsb)");
  return path;
}

function notWorkbook(what: string): HarvesterError {
  const hint = 'Remove it from this pipeline\'s files, or keep it as it is in a pipeline with the format "other".';
  return new HarvesterError("FORMAT_MISMATCH", `it is ${what}, not an Excel workbook`, hint);
}

function keyOf(path: string): string {
  return path.replace(/^\/+/, "").toLowerCase();
}
