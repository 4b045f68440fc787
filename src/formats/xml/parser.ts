import { StringDecoder } from "node:string_decoder";
import { SaxesParser, type SaxesTagPlain } from "saxes";
import { LIMITS } from "../../lib/limits.js";
import { indexedKey, listName } from "../../lib/path.js";
import { HarvesterError } from "../../lib/problem.js";
import { nestedTooDeep, recordTooLarge, truncated } from "../read-context.js";
import { ElementWriter, jsonOf } from "./element-writer.js";
import { declareEntities } from "./entities.js";
import { bearsOnNil, NilReader } from "./nil.js";
import { matchesStep, type Shape } from "./shapes.js";

export interface XmlPassOptions {
  /** The shape above the root element. The pass adds what it sees. */
  top: Shape;
  /** The elements down to a record. Empty when the document is the record. */
  path: string[];
  /** If set, the pass calls this and stops building records at the first large one, which may exceed the size limit. */
  onLargeRecord?: () => void;
  /** Whether the text is only the start of a document. */
  isSample?: boolean;
}

/** The size of some text, as saxes counts it. */
export interface Extent {
  /** UTF-16 code units. */
  length: number;
  lineBreaks: number;
  /** The code points on its last line. */
  columns: number;
  /** The line of its last start tag that is not inside a record, counted from 0. */
  tagLine?: number;
}

/** The most that one call of `write` may be given, since the limits are checked between calls. */
export const SLICE_BYTES = 64 * 1024;
export const GREATER = 0x3e;

/** Which of the like-named children a step such as `series[1]` takes. XML has no lists in lists, so `a[0][1]` takes none. */
export function elementIndexOf(step: string): number | undefined {
  const indexes = indexedKey(step)?.indexes;
  return indexes && (indexes.length === 1 ? (indexes[0] as number) : Infinity);
}

/** Reads one document with saxes. It is the reference for the kernel, and gives every error. */
export class XmlParser {
  /** Grows whenever an element adds a shape or changes one. */
  shapeChanges = 0;
  readonly nils = new NilReader();
  private readonly saxes = newSaxes();
  private readonly decoder = new StringDecoder();
  private writer?: ElementWriter;
  /** The start tag's attributes so far. */
  private attributes = "";
  private mayBeNil = false;
  /** The shapes of the open elements, and their sequence numbers. */
  private readonly shapes: Shape[];
  private readonly numbers = [0];
  private readonly recordDepth: number;
  /** For each step of the path: its element's name, its index, and how many of them the open parent has had. */
  private readonly steps: { name: string; index?: number; count: number }[];
  private elements = 0;
  /** How many of the open elements lie on the path. */
  private matched = 0;
  /** Where the open record starts, or else where the last tag was. */
  private held = { position: 0, line: 1 };
  /** The code units that saxes was given, and those that it was spared. */
  private written = 0;
  private skipped = 0;
  /** The position in saxes after the last tag. */
  private tagEnd = -1;
  private endsWithTag = false;
  private hasStarted = false;
  private isAtEnd = false;

  /** Without `onRecord`, the parser only collects shapes. */
  constructor(
    private readonly options: XmlPassOptions,
    private readonly onRecord?: (json: string, line: number) => void,
  ) {
    const { saxes } = this;
    this.writer = onRecord && new ElementWriter();
    this.shapes = [options.top];
    this.steps = options.path.map((step) => ({ name: listName(step), index: elementIndexOf(step), count: 0 }));
    this.recordDepth = Math.max(1, options.path.length);
    for (const [, shape] of options.top.descendants()) Object.assign(shape, { count: 0, lastParent: -1 });

    saxes.on("doctype", (doctype) => declareEntities(doctype, saxes.ENTITIES, () => this.position));
    saxes.on("error", ({ message }) => this.fail(message));
    // Events are much quicker than walking the tag's own table of attributes.
    saxes.on("attribute", ({ name, value }) => {
      this.addAttribute(name, value);
      this.mayBeNil ||= bearsOnNil(name);
    });
    saxes.on("opentag", (tag: SaxesTagPlain) => this.open(tag));
    saxes.on("closetag", () => this.close());
    if (this.writer) {
      const onText = (words: string): void => void (this.isInRecord && this.writer?.text(words));
      saxes.on("text", onText);
      saxes.on("cdata", onText);
    }
  }

  get line(): number {
    return this.saxes.line;
  }

  get writesRecords(): boolean {
    return this.writer !== undefined;
  }

  get openRecord(): Shape | undefined {
    return this.isInRecord ? this.shapes[this.recordDepth] : undefined;
  }

  /** The innermost open element, if its next children may be skipped: the text so far ends with a tag outside records. */
  get parentOfNext(): Shape | undefined {
    // XML 1.1 has other characters and line breaks.
    const isVersion10 = (this.saxes.xmlDecl.version ?? "1.0") === "1.0";
    const isBetweenRecords = this.endsWithTag && !this.isInRecord && this.shapes.length > 1;
    return isVersion10 && isBetweenRecords ? this.shapes.at(-1) : undefined;
  }

  write(bytes: Buffer): void {
    let slice = this.decoder.write(bytes);
    if (!this.hasStarted) {
      // XML allows nothing before its declaration, but hand-edited files have blank lines there.
      slice = slice.replace(/^([ \t\r\n]+)(<\?xml\s[^>]*>)/, "$2$1");
      if (slice.startsWith("\ufeff")) this.saxes.fail("it starts with two byte-order marks");
      this.hasStarted = true;
    }
    this.saxes.write(slice);
    this.written += slice.length;
    // The decoder holds back the bytes of an unfinished character.
    this.endsWithTag = this.tagEnd === this.written && bytes.at(-1) === GREATER;
    this.checkSize();
  }

  /** Passes over whole children of `parentOfNext` that the kernel has read. */
  skip({ length, lineBreaks, columns, tagLine }: Extent): void {
    const { saxes } = this;
    this.skipped += length;
    if (tagLine !== undefined) this.held = { position: this.position, line: saxes.line + tagLine };
    saxes.line += lineBreaks;
    saxes.column = lineBreaks > 0 ? columns : saxes.column + columns;
    this.checkSize();
  }

  end(): void {
    this.isAtEnd = true;
    if (!this.options.isSample) this.saxes.close();
  }

  private get position(): number {
    return this.saxes.position + this.skipped;
  }

  private get isInRecord(): boolean {
    return this.matched === this.recordDepth;
  }

  private fail(message: string): never {
    const { saxes, shapes } = this;
    if (this.isAtEnd && shapes.length > 1) throw truncated(`the element <${shapes.at(-1)!.name}> is never closed`);
    const reason = message.replace(/^\d+:\d+: |\.$/g, "");
    throw new HarvesterError(
      "XML_INVALID",
      `its XML is broken on line ${saxes.line}, column ${saxes.column}: ${reason}`,
      "Correct it there, or export it again.",
    );
  }

  private addAttribute(name: string, value: string): void {
    this.attributes += this.writer ? `,${jsonOf(`@${name}`)}:${jsonOf(value)}` : ",";
  }

  private open(tag: SaxesTagPlain): void {
    const depth = this.shapes.length;
    const isNil = this.mayBeNil && this.readNil(tag);
    if (depth > LIMITS.nesting) throw nestedTooDeep(`on line ${this.line}`);
    const shape = this.shapeOf(tag.name);
    this.shapes.push(shape);
    this.numbers.push(++this.elements);

    if (!this.isInRecord) {
      this.held = { position: this.position, line: this.line };
      this.tagEnd = this.saxes.position;
      if (this.matched === depth - 1 && this.isOnPath(tag.name)) this.matched++;
    }
    if (this.isInRecord) this.writer?.open(shape, this.attributes, isNil);
    this.attributes = "";
  }

  /** Says whether an element that opens is the path's next step, and counts it. */
  private isOnPath(name: string): boolean {
    const step = this.steps[this.matched];
    if (!step) return true;
    if (!matchesStep(name, step.name)) return false;
    if (step.index !== undefined && step.count++ !== step.index) return false;
    const next = this.steps[this.matched + 1];
    if (next) next.count = 0;
    return true;
  }

  /** Says whether an element is nil, and keeps only its attributes that are data. */
  private readNil(tag: SaxesTagPlain): boolean {
    const { isNil, attributes } = this.nils.open(this.shapes.length, tag.attributes);
    this.attributes = "";
    for (const [name, value] of attributes) this.addAttribute(name, value);
    this.mayBeNil = false;
    return isNil;
  }

  /** Finds the shape of an element that opens, and adds what the element shows. */
  private shapeOf(name: string): Shape {
    const parent = this.shapes[this.shapes.length - 1]!;
    const parentNumber = this.numbers[this.numbers.length - 1]!;
    const { paths } = parent;
    const shape = parent.child(name);
    const becomesArray = !shape.array && shape.lastParent === parentNumber;
    const becomesObject = !shape.object && this.attributes !== "";
    if (becomesArray || becomesObject || !parent.object || parent.paths > paths) this.shapeChanges++;
    parent.object = true;
    shape.array ||= becomesArray;
    shape.object ||= becomesObject;
    shape.lastParent = parentNumber;
    shape.count++;
    return shape;
  }

  private close(): void {
    const { shapes, held } = this;
    const record = this.isInRecord ? this.writer?.close(held.line) : undefined;
    const shape = shapes.pop()!;
    this.numbers.pop();
    this.nils.close(shapes.length);
    if (record !== undefined)
      this.onRecord!(this.options.path.length === 0 ? `{${shape.key}${record}}` : record, held.line);
    this.matched = Math.min(this.matched, shapes.length - 1);
    this.tagEnd = this.saxes.position;
  }

  private checkSize(): void {
    const { onLargeRecord } = this.options;
    const size = this.position - this.held.position;
    if (size > LIMITS.recordBytes) {
      throw recordTooLarge(
        `on line ${this.held.line}`,
        "If it holds a list of records, name their element in source.records_path.",
      );
    }
    if (this.writer && onLargeRecord && size > LIMITS.recordBytes / 8) {
      this.writer = undefined;
      onLargeRecord();
    }
  }
}

/**
 * Predeclares the handler properties. saxes adds each as a computed property, and after a few of those V8 makes every
 * property access on the parser slow.
 */
function newSaxes(): SaxesParser {
  const parser = new SaxesParser();
  const handlers = parser as unknown as Record<string, undefined>;
  handlers.doctypeHandler = handlers.errorHandler = handlers.attributeHandler = handlers.openTagHandler = undefined;
  handlers.closeTagHandler = handlers.textHandler = handlers.cdataHandler = undefined;
  return parser;
}
