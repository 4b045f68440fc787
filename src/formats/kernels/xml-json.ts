// Writes a record's elements as JSON, as formats/xml/element-writer.ts does.

import { copy } from "./xml-memory";
import { KEY_PUNCTUATION, Shape } from "./xml-shapes";
import { QUOTE } from "./xml-text";

const COMMA = 0x2c;
const OPEN_BRACKET = 0x5b;
const CLOSE_BRACKET = 0x5d;
const OPEN_BRACE = 0x7b;
const CLOSE_BRACE = 0x7d;
/** `null` and `,"#text"`, as little-endian numbers. */
const NULL: u32 = 0x6c6c756e;
const TEXT_KEY: u64 = (u64(0x22747865) << 32) | 0x7423222c;
const COLON = 0x3a;

export const IS_NIL = 1;
/** It has text of its own that is more than white space. */
export const HAS_WORDS = 2;
/** A CDATA section counts as text even if it is empty. */
export const HAS_CDATA = 4;

export class Element {
  shape: Shape;
  flags: i32;
  /** JSON members, each after a comma. */
  attributes: i32;
  attributesLength: i32;
  /** The escaped text of the element and its descendants. */
  text: i32;
  textLength: i32;
  firstChild: Element;
  /** The next sibling of the same name. */
  nextRepeat: Element;
  /** For the first sibling of a name, the first one of the next name. */
  nextMember: Element;
}

export const NO_ELEMENT = changetype<Element>(0);

export namespace output {
  /** No key or text reaches past this address. The punctuation around them may. */
  export let limit = 0;
}

/** Returns where the value ends, or 0 if it does not fit. */
export function writeValue(element: Element, out: i32, isObject: bool): i32 {
  if (out + element.attributesLength + element.textLength > output.limit) return 0;
  // An element that says it is nil and has content keeps its content.
  if ((element.flags & (IS_NIL | HAS_WORDS)) === IS_NIL && element.firstChild === NO_ELEMENT)
    return writeNil(element, out);
  return isObject ? writeObject(element, out) : inline.always(writeText(element, out));
}

/** Writes a root element under its name. Returns where that ends, or 0 if it does not fit. */
export function writeWrapped(root: Element, start: i32): i32 {
  const end = writeValue(root, writeKey(root.shape, start), true);
  return end === 0 ? 0 : closeObject(start, end);
}

function writeNil(element: Element, start: i32): i32 {
  if (element.attributesLength === 0) return writeNull(start);
  const out = copy(start, element.attributes, element.attributesLength);
  return closeObject(start, writeNull(writeTextKey(out)));
}

function writeObject(element: Element, start: i32): i32 {
  let out = copy(start, element.attributes, element.attributesLength);
  // White space is only indentation if elements at this path have children anywhere. Otherwise it is a value.
  const isValue = !element.shape.hasChildren && (element.textLength > 0 || (element.flags & HAS_CDATA) !== 0);
  if ((element.flags & HAS_WORDS) !== 0 || isValue) out = writeText(element, writeTextKey(out));

  for (let member = element.firstChild; member !== NO_ELEMENT; member = member.nextMember) {
    const shape = member.shape;
    if (out + shape.nameLength > output.limit) return 0;
    out = inline.always(writeKey(shape, out));
    const isObject = shape.isObject;
    out = shape.isArray ? writeArray(member, out) : inline.always(writeValue(member, out, isObject));
    if (out === 0) return 0;
  }
  return closeObject(start, out);
}

/** Each member was written after a comma. The first comma becomes the brace. */
function closeObject(start: i32, out: i32): i32 {
  store<u8>(start, OPEN_BRACE);
  return writeByte(max(out, start + 1), CLOSE_BRACE);
}

function writeArray(first: Element, start: i32): i32 {
  const isObject = first.shape.isObject;
  let out = start;
  for (let item = first; item !== NO_ELEMENT; item = item.nextRepeat) {
    out = inline.always(writeValue(item, writeByte(out, item === first ? OPEN_BRACKET : COMMA), isObject));
    if (out === 0) return 0;
  }
  return writeByte(out, CLOSE_BRACKET);
}

function writeKey(shape: Shape, out: i32): i32 {
  const key = shape.key;
  const length = shape.nameLength + KEY_PUNCTUATION;
  return inline.always(copy(writeByte(out, COMMA), key, length));
}

function writeText(element: Element, out: i32): i32 {
  const text = element.text;
  const length = element.textLength;
  return inline.always(writeByte(copy(writeByte(out, QUOTE), text, length), QUOTE));
}

function writeTextKey(out: i32): i32 {
  store<u64>(out, TEXT_KEY);
  return writeByte(out + 8, COLON);
}

function writeNull(out: i32): i32 {
  store<u32>(out, NULL);
  return out + 4;
}

export function writeByte(out: i32, byte: i32): i32 {
  store<u8>(out, byte);
  return out + 1;
}
