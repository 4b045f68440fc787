// Turns a tag's attributes into JSON members, and follows `xsi:nil` as formats/xml/nil.ts does.

import { areEqual, byteAt, copy, spells, startsWith } from "./xml-memory";
import { APOSTROPHE, copyCharacters, cursor, GREATER, QUOTE, skipSpace, SPACE } from "./xml-text";

export const SLASH = 0x2f;
const COLON = 0x3a;
const EQUALS = 0x3d;
/** `,"@` and `":"`, as little-endian numbers. */
const BEFORE_NAME = 0x40222c;
const AFTER_NAME = 0x223a22;
const PUNCTUATION = 3;
const XSI = "http://www.w3.org/2001/XMLSchema-instance";
const DECLARATION = "xmlns:";
const MAX_ATTRIBUTES = 512;
const MAX_BINDINGS = 128;

/** Addresses in the output, where an attribute is `,"@name":"value"`. */
class Attribute {
  name: i32;
  nameEnd: i32;
  valueEnd: i32;
  hash: i32;
  /** The name's first colon, or 0. */
  colon: i32;
}

class Binding {
  prefix: i32;
  length: i32;
  isXsi: bool;
}

const ATTRIBUTES = memory.data(MAX_ATTRIBUTES * i32(offsetof<Attribute>()), 4);
const BINDINGS = memory.data(MAX_BINDINGS * i32(offsetof<Binding>()), 4);

export namespace tag {
  /** Where the members start that `readAttributes` has written. They end at `cursor.out`. */
  export let members = 0;
  export let isNil = false;
  /** How many prefixes are in scope. The caller sets this back when an element closes. */
  export let bindings = 0;
}

/** Reads from a tag's name to its `>` or `/`, and returns where that is, or 0. */
export function readAttributes(from: i32, to: i32): i32 {
  let at = from;
  let out = to;
  let count = 0;
  let hashBits: u64 = 0;
  let hasPrefixes = false;
  while (true) {
    const previousEnd = at;
    at = inline.always(skipSpace(at));
    if (byteAt(at) === GREATER || byteAt(at) === SLASH) break;
    if (at === previousEnd || count === MAX_ATTRIBUTES) return 0;

    const attribute = attributeAt(count);
    store<u32>(out, BEFORE_NAME);
    at = inline.always(copyName(at, out + PUNCTUATION, attribute));
    if (at === 0) return 0;
    const hashBit = u64(1) << attribute.hash;
    if ((hashBits & hashBit) !== 0 && isRepeated(attribute, count)) return 0;
    hashBits |= hashBit;
    if (attribute.colon !== 0) hasPrefixes = true;

    at = inline.always(copyValue(at, attribute));
    if (at === 0) return 0;
    out = attribute.valueEnd + 1;
    count++;
  }
  cursor.out = out;
  tag.members = to;
  tag.isNil = false;
  return !hasPrefixes || applyNil(count) ? at : 0;
}

function attributeAt(index: i32): Attribute {
  return changetype<Attribute>(ATTRIBUTES + index * offsetof<Attribute>());
}

function valueOf(attribute: Attribute): i32 {
  return attribute.nameEnd + PUNCTUATION;
}

function copyName(from: i32, out: i32, attribute: Attribute): i32 {
  let at = from;
  let hash = 0;
  attribute.colon = 0;
  while (true) {
    const byte = byteAt(at);
    hash = hash * 31 + byte;
    if (u32((byte | 0x20) - 0x61) < 26 || byte === 0x5f) at++;
    else if (byte === EQUALS || byte <= SPACE) break;
    else if (at > from && (u32(byte - 0x30) < 10 || byte === 0x2d || byte === 0x2e)) at++;
    else if (byte === COLON && attribute.colon === 0) attribute.colon = out + at++ - from;
    else if ((at = skipLetter(at)) === 0) return 0;
  }
  attribute.name = out;
  attribute.nameEnd = copy(out, from, at - from);
  // The byte after the name is no part of the hash.
  attribute.hash = hash - byteAt(at);
  return at > from ? at : 0;
}

/** Skips a letter outside ASCII, from the main ranges that XML allows anywhere in a name. */
function skipLetter(at: i32): i32 {
  const lead = byteAt(at);
  if (lead < 0xc0 || lead >= 0xf0) return 0;
  const second = byteAt(at + 1) & 0x3f;
  if (lead < 0xe0) {
    const code = ((lead & 0x1f) << 6) | second;
    const isLatin = code >= 0xc0 && code < 0x300 && code !== 0xd7 && code !== 0xf7;
    return isLatin || code > 0x37e ? at + 2 : 0;
  }
  const code = ((lead & 0x0f) << 12) | (second << 6) | (byteAt(at + 2) & 0x3f);
  return (code >= 0x800 && code < 0x2000) || (code > 0x3000 && code < 0xd800) ? at + 3 : 0;
}

function isRepeated(attribute: Attribute, earlier: i32): bool {
  const length = attribute.nameEnd - attribute.name;
  for (let index = 0; index < earlier; index++) {
    const other = attributeAt(index);
    if (other.hash !== attribute.hash || other.nameEnd - other.name !== length) continue;
    if (areEqual(other.name, attribute.name, length)) return true;
  }
  return false;
}

function copyValue(from: i32, attribute: Attribute): i32 {
  let at = inline.always(skipSpace(from));
  if (byteAt(at) !== EQUALS) return 0;
  at = inline.always(skipSpace(at + 1));
  const quote = byteAt(at);
  if (quote !== QUOTE && quote !== APOSTROPHE) return 0;
  store<u32>(attribute.nameEnd, AFTER_NAME);
  const value = valueOf(attribute);
  at = inline.always(copyCharacters(at + 1, value, quote));
  if (at === 0) return 0;
  attribute.valueEnd = cursor.out;
  store<u8>(cursor.out, QUOTE);
  return at + 1;
}

/** Notes the tag's prefixes, and drops `xsi:nil` and what goes with it. Returns false to leave the tag to saxes. */
function applyNil(count: i32): bool {
  for (let index = 0; index < count; index++) {
    const attribute = attributeAt(index);
    if (isDeclaration(attribute) && !declare(attribute)) return false;
  }
  for (let index = 0; index < count; index++) {
    const marker = attributeAt(index);
    if (!isXsi(marker, "nil")) continue;
    tag.isNil = hasValue(marker, "true") || hasValue(marker, "1");
    if (!tag.isNil && !hasValue(marker, "false") && !hasValue(marker, "0")) return false;
    keepData(count, marker);
    break;
  }
  return true;
}

/** Writes the members that are data anew. The first copy stays, since the bindings point into it. */
function keepData(count: i32, marker: Attribute): void {
  tag.members = cursor.out;
  for (let index = 0; index < count; index++) {
    const attribute = attributeAt(index);
    if (attribute === marker || !isData(attribute)) continue;
    const start = attribute.name - PUNCTUATION;
    cursor.out = copy(cursor.out, start, attribute.valueEnd + 1 - start);
  }
}

function isData(attribute: Attribute): bool {
  if (!tag.isNil) return !(isDeclaration(attribute) && hasValue(attribute, XSI));
  return !spells(attribute.name, attribute.nameEnd, "xmlns") && !isDeclaration(attribute) && !isXsi(attribute, "type");
}

function isDeclaration(attribute: Attribute): bool {
  return startsWith(attribute.name, DECLARATION);
}

function hasValue(attribute: Attribute, text: string): bool {
  return spells(valueOf(attribute), attribute.valueEnd, text);
}

function declare(attribute: Attribute): bool {
  return bind(attribute.colon + 1, attribute.nameEnd, hasValue(attribute, XSI));
}

/** Brings a prefix into scope. Returns false if there are too many. */
export function bind(prefix: i32, prefixEnd: i32, isXsi: bool): bool {
  if (tag.bindings === MAX_BINDINGS) return false;
  const binding = bindingAt(tag.bindings++);
  binding.prefix = prefix;
  binding.length = prefixEnd - prefix;
  binding.isXsi = isXsi;
  return true;
}

function bindingAt(index: i32): Binding {
  return changetype<Binding>(BINDINGS + index * offsetof<Binding>());
}

function isXsi(attribute: Attribute, localName: string): bool {
  if (attribute.colon === 0 || !spells(attribute.colon + 1, attribute.nameEnd, localName)) return false;
  const length = attribute.colon - attribute.name;
  for (let index = tag.bindings - 1; index >= 0; index--) {
    const binding = bindingAt(index);
    if (binding.length === length && areEqual(binding.prefix, attribute.name, length)) return binding.isXsi;
  }
  return false;
}
