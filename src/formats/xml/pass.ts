import { StringDecoder } from "node:string_decoder";
import { SaxesParser, type SaxesTagPlain } from "saxes";
import { LIMITS } from "../../lib/limits.js";
import { HarvesterError } from "../../lib/problem.js";
import { nestedTooDeep, recordTooLarge, truncated } from "../read-context.js";
import type { Text } from "../text.js";
import { ElementWriter, jsonOf } from "./element-writer.js";
import { declareEntities } from "./entities.js";
import { bearsOnNil, NilReader } from "./nil.js";
import { matchesStep, type Shape } from "./shapes.js";

export interface XmlPassOptions {
  /** The shape above the root element. The pass adds what it sees. */
  top: Shape;
  /** The elements down to a record. Empty when the document is the record. */
  path: string[];
  /** Receives each record. If absent, the pass only collects shapes. */
  onRecord?: (json: string, line: number) => void;
  /** If set, the pass calls this and stops building records at the first large one, which may exceed the size limit. */
  onLargeRecord?: () => void;
  /** Whether the text is only the start of a document. */
  isSample?: boolean;
}

const SLICE_BYTES = 64 * 1024;

/** Goes through a document once, and yields after each slice so that the caller can take the records so far. */
export async function* xmlPass(
  text: Pick<Text, "chunks">,
  { top, path, onRecord, onLargeRecord, isSample }: XmlPassOptions,
): AsyncGenerator<void> {
  const parser = newParser();
  let writer = onRecord && new ElementWriter();
  let attributes = "";
  const nils = new NilReader();
  let mayBeNil = false;
  const shapes = [top];
  const numbers = [0];
  const recordDepth = Math.max(1, path.length);
  let elements = 0;
  /** How many of the open elements lie on the path. */
  let matched = 0;
  /** Where the open record starts, or else where the last tag was. */
  let held = { position: 0, line: 1 };
  let isAtEnd = false;
  for (const [, shape] of top.descendants()) Object.assign(shape, { count: 0, lastParent: -1 });

  parser.on("doctype", (doctype) => declareEntities(doctype, parser.ENTITIES, () => parser.position));
  parser.on("error", ({ message }) => {
    const reason = message.replace(/^\d+:\d+: |\.$/g, "");
    if (isAtEnd && shapes.length > 1) throw truncated(`the element <${shapes.at(-1)!.name}> is never closed`);
    const where = `on line ${parser.line}, column ${parser.column}`;
    throw new HarvesterError(
      "XML_INVALID",
      `its XML is broken ${where}: ${reason}`,
      "Correct it there, or export it again.",
    );
  });
  // Events are much quicker than walking the tag's own table of attributes.
  const addAttribute = (name: string, value: string): void => {
    attributes += writer ? `,${jsonOf(`@${name}`)}:${jsonOf(value)}` : ",";
  };
  parser.on("attribute", ({ name, value }) => {
    addAttribute(name, value);
    mayBeNil ||= bearsOnNil(name);
  });
  parser.on("opentag", (tag: SaxesTagPlain) => {
    const { name } = tag;
    const depth = shapes.length;
    let isNil = false;
    if (mayBeNil) {
      const element = nils.open(depth, tag.attributes);
      isNil = element.isNil;
      attributes = "";
      for (const [key, value] of element.attributes) addAttribute(key, value);
      mayBeNil = false;
    }
    if (depth > LIMITS.nesting) throw nestedTooDeep(`on line ${parser.line}`);
    const parent = shapes[depth - 1]!;
    const shape = parent.child(name);
    parent.object = true;
    shape.array ||= shape.lastParent === numbers[depth - 1];
    shape.lastParent = numbers[depth - 1]!;
    shape.count++;
    shape.object ||= attributes !== "";
    shapes.push(shape);
    numbers.push(++elements);

    if (matched < recordDepth) {
      held = { position: parser.position, line: parser.line };
      if (matched === depth - 1 && (path.length === 0 || matchesStep(name, path[matched]!))) matched++;
    }
    if (matched === recordDepth) writer?.open(shape, attributes, isNil);
    attributes = "";
  });
  parser.on("closetag", () => {
    const record = matched === recordDepth ? writer?.close(held.line) : undefined;
    const shape = shapes.pop()!;
    numbers.pop();
    nils.close(shapes.length);
    if (record !== undefined) onRecord!(path.length === 0 ? `{${shape.key}${record}}` : record, held.line);
    matched = Math.min(matched, shapes.length - 1);
  });
  if (writer) {
    const onText = (words: string): void => void (matched === recordDepth && writer?.text(words));
    parser.on("text", onText);
    parser.on("cdata", onText);
  }

  const decoder = new StringDecoder();
  let started = false;
  for await (const chunk of text.chunks()) {
    for (let at = 0; at < chunk.length; at += SLICE_BYTES) {
      let slice = decoder.write(chunk.subarray(at, at + SLICE_BYTES));
      // XML allows nothing before its declaration, but hand-edited files have blank lines there.
      if (!started) slice = slice.replace(/^([ \t\r\n]+)(<\?xml\s[^>]*>)/, "$2$1");
      if (!started && slice.startsWith("\ufeff")) parser.fail("it starts with two byte-order marks");
      started = true;
      parser.write(slice);
      if (parser.position - held.position > LIMITS.recordBytes) {
        throw recordTooLarge(
          `on line ${held.line}`,
          "If it holds a list of records, name their element in source.records_path.",
        );
      }
      if (writer && onLargeRecord && parser.position - held.position > LIMITS.recordBytes / 8) {
        writer = undefined;
        onLargeRecord();
      }
      yield;
    }
  }
  isAtEnd = true;
  if (!isSample) parser.close();
}

/**
 * Predeclares the handler properties. saxes adds each as a computed property, and after a few of those V8 makes every
 * property access on the parser slow.
 */
function newParser(): SaxesParser {
  const parser = new SaxesParser();
  const handlers = parser as unknown as Record<string, undefined>;
  handlers.doctypeHandler = handlers.errorHandler = handlers.attributeHandler = handlers.openTagHandler = undefined;
  handlers.closeTagHandler = handlers.textHandler = handlers.cdataHandler = undefined;
  return parser;
}
