// Converts a run of whole sibling elements, which are records, hold records, or lie beside them. It stops before the
// first sibling that is unfinished, malformed or rare, or that would change a shape. formats/xml/parser.ts reads that.
// A function that reads returns where it stopped, or 0 for what it leaves to saxes.

import { bind, readAttributes, SLASH, tag } from "./xml-attributes";
import {
  Element,
  HAS_CDATA,
  HAS_WORDS,
  IS_NIL,
  NO_ELEMENT,
  output,
  writeByte,
  writeValue,
  writeWrapped,
} from "./xml-json";
import { allocate, byteAt, freeFrom, startsWith } from "./xml-memory";
import { findChild, hasName, NO_SHAPE, Shape, shapeAt } from "./xml-shapes";
import {
  AMPERSAND,
  CDATA,
  COMMENT,
  copyCharacters,
  copySpace,
  cursor,
  GREATER,
  isCdataEnd,
  LESS,
  skipSpace,
  SPACE,
  TEXT,
} from "./xml-text";

export { allocate } from "./xml-memory";
export { clearShapes, setShape } from "./xml-shapes";
export { countBytes } from "./xml-text";

const LF = 0x0a;
const BANG = 0x21;
const CDATA_START = "<![CDATA[";
const COMMENT_START = "<!--";
/** The length of `<a>`. */
const MIN_TAG_BYTES = 3;
/** Room for the brackets that close a record nested to the limit. */
const CLOSING_BYTES = 1024;

// The regions for one input. All but the input and the results are used anew for each sibling.
let elements = 0;
let texts = 0;
let attributes = 0;
let nextElement = 0;
let textEnd = 0;
let attributesEnd = 0;

/** The records, as JSON Lines. */
export let json = 0;
/** The line of each record, counted from 0. */
export let recordLines = 0;
/** The shape index of each element that is not inside a record. */
export let outerShapes = 0;

/** How much of the results is filled. */
class Progress {
  jsonEnd: i32;
  records: i32;
  outerElements: i32;
  /** The line of the last start tag that is not inside a record. */
  tagLine: i32;
  lineBreaks: i32;
  /** The shape index of the last sibling. */
  lastSibling: i32;
}

const current = changetype<Progress>(memory.data(i32(offsetof<Progress>()), 4));
/** The progress up to the last whole sibling, which is what `convert` has done. */
export const done = memory.data(i32(offsetof<Progress>()), 4);

let writesRecords = false;

/** Frees the memory from `start` on, and returns the address for an input. */
export function allocateInput(start: i32, length: i32): i32 {
  freeFrom(start);
  const maxElements = length / MIN_TAG_BYTES + 2;
  // The elements come first, so that `Shape.lastElement` is the address of one for any length of input.
  elements = allocate(maxElements * i32(offsetof<Element>()));
  const input = allocate(length);
  store<u8>(input + length, 0);
  // An escape doubles a byte, and `xsi:nil` has a tag's attributes written twice.
  texts = allocate(2 * length);
  attributes = allocate(4 * length);
  recordLines = allocate(4 * maxElements);
  outerShapes = allocate(4 * maxElements);
  json = allocate(4 * length + CLOSING_BYTES);
  output.limit = json + 4 * length;
  return input;
}

/**
 * Converts the children of an element with the shape `parentIndex`, and returns where it stopped. The prefixes that are
 * bound to the namespace of `xsi` lie at `prefixes`, each before a space.
 */
export function convert(from: i32, parentIndex: i32, prefixes: i32, prefixesEnd: i32, writes: bool): i32 {
  const parent = shapeAt(parentIndex);
  begin(writes);
  commit();
  if (!parent.isObject || !bindAll(prefixes, prefixesEnd)) return from;

  let end = from;
  while (true) {
    const next = readSibling(end, parent);
    if (next === 0) return end;
    end = next;
    commit();
  }
}

/** Converts a root element that only white space follows. Returns where the records end in `json`, or 0. */
export function convertRoot(from: i32, end: i32, prefixes: i32, prefixesEnd: i32): i32 {
  const shape = findChild(shapeAt(0), from + 1);
  if (shape === NO_SHAPE || !bindAll(prefixes, prefixesEnd)) return 0;
  begin(true);
  clearElements();
  const at = readElement(from, newElement(shape), false);
  return at !== 0 && skipSpace(at) === end ? current.jsonEnd : 0;
}

function begin(writes: bool): void {
  writesRecords = writes;
  cursor.line = 0;
  memory.fill(changetype<usize>(current), 0, offsetof<Progress>());
  current.jsonEnd = json;
}

function clearElements(): void {
  nextElement = elements;
  textEnd = texts;
  attributesEnd = attributes;
}

function commit(): void {
  current.lineBreaks = cursor.line;
  memory.copy(done, changetype<usize>(current), offsetof<Progress>());
}

function bindAll(prefixes: i32, end: i32): bool {
  tag.bindings = 0;
  let start = prefixes;
  for (let at = start; at < end; at++) {
    if (byteAt(at) !== SPACE) continue;
    if (!bind(start, at, true)) return false;
    start = at + 1;
  }
  return true;
}

/** Reads an element or a comment, and the text before it. */
function readSibling(from: i32, parent: Shape): i32 {
  clearElements();
  const outside = newElement(parent);
  const at = readText(from, outside);
  if (at === 0) return 0;
  if (byteAt(at + 1) === BANG) return readCommentOrCdata(at, outside);

  const shape = inline.always(childNamed(parent, NO_SHAPE, at + 1));
  // Whether a sibling repeats depends on those before this run, so it must be known as an array already.
  if (shape === NO_SHAPE || !shape.isArray) return 0;
  current.lastSibling = shape.index;
  return readElement(at, newElement(shape), false);
}

function newElement(shape: Shape): Element {
  const element = changetype<Element>(nextElement);
  nextElement += i32(offsetof<Element>());
  element.shape = shape;
  element.flags = 0;
  element.attributes = 0;
  element.attributesLength = 0;
  element.text = textEnd;
  element.firstChild = NO_ELEMENT;
  element.nextRepeat = NO_ELEMENT;
  element.nextMember = NO_ELEMENT;
  return element;
}

/** `previous` is the shape of the sibling before, if there is one. */
function childNamed(parent: Shape, previous: Shape, name: i32): Shape {
  const likely = previous === NO_SHAPE ? parent.likelyFirst : previous.likelyNext;
  if (likely !== NO_SHAPE && inline.always(hasName(likely, name))) return likely;
  const found = findChild(parent, name);
  if (previous === NO_SHAPE) parent.likelyFirst = found;
  else previous.likelyNext = found;
  return found;
}

/** `from` is at the element's `<`. */
function readElement(from: i32, element: Element, isInRecord: bool): i32 {
  const shape = element.shape;
  const bindings = tag.bindings;
  let at = from + 1 + shape.nameLength;
  if (byteAt(at) !== GREATER) at = readRestOfTag(at, element);
  if (at === 0) return 0;
  if (!isInRecord) noteOuterElement(shape);

  const holdsValues = isInRecord || shape.isRecord;
  if (byteAt(at) === GREATER) at = inline.always(readContent(at + 1, element, holdsValues));
  else at = byteAt(at + 1) === GREATER ? at + 2 : 0;
  if (at === 0) return 0;
  element.textLength = textEnd - element.text;
  tag.bindings = bindings;
  if (shape.isRecord && writesRecords && !writeRecord(element)) return 0;
  return at;
}

function readRestOfTag(from: i32, element: Element): i32 {
  const at = readAttributes(from, attributesEnd);
  if (at === 0) return 0;
  attributesEnd = cursor.out;
  element.attributes = tag.members;
  element.attributesLength = attributesEnd - tag.members;
  if (tag.isNil) element.flags = IS_NIL;
  return element.attributesLength === 0 || element.shape.isObject ? at : 0;
}

function noteOuterElement(shape: Shape): void {
  store<i32>(outerShapes + 4 * current.outerElements++, shape.index);
  current.tagLine = cursor.line;
}

/** Records do not nest, so the last outer start tag is the record's. */
function writeRecord(element: Element): bool {
  const start = current.jsonEnd;
  const end = element.shape.isWrapped ? writeWrapped(element, start) : writeValue(element, start, true);
  if (end === 0) return false;
  current.jsonEnd = writeByte(end, LF);
  store<i32>(recordLines + 4 * current.records++, current.tagLine);
  return true;
}

/** Reads from after an element's start tag to after its end tag. */
function readContent(from: i32, element: Element, isInRecord: bool): i32 {
  const parent = element.shape;
  let previous = NO_SHAPE;
  let lastMember = NO_ELEMENT;
  let at = from;
  while (true) {
    at = inline.always(readText(at, element));
    if (at === 0) return 0;
    if (byteAt(at + 1) === SLASH) break;
    if (byteAt(at + 1) === BANG) {
      at = readCommentOrCdata(at, element);
      if (at === 0) return 0;
      continue;
    }

    const shape = inline.always(childNamed(parent, previous, at + 1));
    if (shape === NO_SHAPE || !parent.isObject) return 0;
    const repeated = inline.always(lastChildOf(element, shape));
    const child = inline.always(newElement(shape));
    if (repeated === NO_ELEMENT) {
      if (lastMember === NO_ELEMENT) element.firstChild = child;
      else lastMember.nextMember = child;
      lastMember = child;
    } else if (shape.isArray) repeated.nextRepeat = child;
    else return 0;
    shape.lastElement = changetype<i32>(child);
    previous = shape;
    at = readElement(at, child, isInRecord);
    if (at === 0) return 0;
  }
  return inline.always(readEndTag(at, parent));
}

/** The last child of an open element that has this shape. All elements after an open one are its descendants. */
function lastChildOf(element: Element, shape: Shape): Element {
  const last = shape.lastElement;
  // The address may be left from an earlier sibling, and hold another element now.
  const isDescendant = last > changetype<i32>(element) && last < nextElement;
  return isDescendant && changetype<Element>(last).shape === shape ? changetype<Element>(last) : NO_ELEMENT;
}

function readEndTag(from: i32, shape: Shape): i32 {
  if (!inline.always(hasName(shape, from + 2))) return 0;
  let at = from + 2 + shape.nameLength;
  if (byteAt(at) !== GREATER) at = skipSpace(at);
  return byteAt(at) === GREATER ? at + 1 : 0;
}

/** Reads up to the next `<`. */
function readText(from: i32, element: Element): i32 {
  let at = from;
  if (byteAt(at) <= SPACE || byteAt(at) === AMPERSAND) {
    at = copySpace(at, textEnd, TEXT);
    textEnd = cursor.out;
  }
  if (byteAt(at) === LESS) return at;
  element.flags |= HAS_WORDS;
  at = inline.always(copyCharacters(at, textEnd, TEXT));
  textEnd = cursor.out;
  return at;
}

function readCommentOrCdata(from: i32, element: Element): i32 {
  if (startsWith(from, COMMENT_START)) {
    // The copy is made only to check the characters, and is not kept.
    const end = copyCharacters(from + COMMENT_START.length, textEnd, COMMENT);
    return end !== 0 && byteAt(end + 2) === GREATER ? end + 3 : 0;
  }
  if (!startsWith(from, CDATA_START)) return 0;
  const words = copySpace(from + CDATA_START.length, textEnd, CDATA);
  element.flags |= isCdataEnd(words) ? HAS_CDATA : HAS_WORDS;
  const end = copyCharacters(words, cursor.out, CDATA);
  textEnd = cursor.out;
  return end === 0 ? 0 : end + 3;
}
