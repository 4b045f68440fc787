// Finds where each value of one record is, in a single scan. The record must be checked, compact JSON that ends in LF.
// lazy-record.ts reads the result.
//
// Most records have the keys of the record before. So each run of keys that opens an object is remembered as a shape,
// and the kernel only compares the next key with the one that followed this shape the last time.
import * as at from "../json/index-layout";

/** The key's number and flags as they stand in a tag, or 0 if there is no room for another key. */
declare function tagOfKey(start: i32, end: i32): i32;

// A shape's fields, as offsets in bytes.
/** The first shape that adds a key to this one. */
const FIRST_LONGER = 0;
/** The first shape of the objects inside this key's value. */
const FIRST_INNER = 4;
/** Another shape that has the same keys but for the last. */
const SIBLING = 8;
/** The shape without the last key. */
const SHORTER = 12;
const KEY_TAG = 16;
const KEY_COUNT = 20;
const KEY_LENGTH = 24;
/** The last key, with its quotes and its colon. */
const KEY_TEXT = 32;

/** Holds the first shape of the records themselves. Shapes follow it. */
const ROOT = at.SHAPES;
const FIRST_SHAPE = at.SHAPES + 16;
/** These two bound the work for objects that are used as maps. */
const MAX_SIBLINGS_TRIED = 16;
const MAX_KEYS = 2048;

const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const COMMA = 0x2c;
// With the bit 0x20 set, a square bracket equals its brace.
const OPEN_BRACE = 0x7b;
const CLOSE_BRACE = 0x7d;
const LF = 0x0a;

let nextShape = FIRST_SHAPE;
let nextNode = 0;

/** Returns where the record ends. Returns 0 if it has a key twice, or is too large or too deep. */
export function index(start: i32): i32 {
  nextNode = 4 * at.NODE;
  return opensContainer(start) ? readContainer(start, 0, 0, ROOT) : readLeaf(start, 0, 0);
}

export function isHalfFull(): bool {
  return nextShape > (at.SHAPES + at.SHAPES_END) / 2;
}

export function forgetShapes(): void {
  nextShape = FIRST_SHAPE;
  store<i32>(ROOT, 0);
}

/** Copies in steps of 16 bytes, so it may overwrite 15 bytes past the end. */
export function copy(to: i32, from: i32, length: i32): void {
  for (let i = 0; i < length; i += 16) v128.store(to + i, v128.load(from + i));
}

function opensContainer(start: i32): bool {
  return ((<i32>load<u8>(start)) | 0x20) === OPEN_BRACE;
}

function readLeaf(start: i32, tag: i32, node: i32): i32 {
  const first = <i32>load<u8>(start);
  let end = start + 1;
  if (first === QUOTE) {
    tag |= at.STRING;
    while (true) {
      const bytes = v128.load(end);
      const marks = i8x16.bitmask(v128.or(equals(bytes, QUOTE), equals(bytes, BACKSLASH)));
      const beforeMark = (marks & -marks) - 1;
      if (i8x16.bitmask(bytes) & beforeMark) tag |= at.NOT_ASCII;
      if (marks === 0) {
        end += 16;
        continue;
      }
      end += ctz(marks) + 1;
      if (<i32>load<u8>(end - 1) === QUOTE) break;
      tag |= at.ESCAPED;
      end++;
    }
  } else {
    tag |= first < 0x61 ? at.NUMBER : first === 0x74 ? at.TRUE : first === 0x66 ? at.FALSE : at.NULL;
    end = start;
    while (true) {
      const bytes = v128.load(end);
      const closers = equals(v128.or(bytes, i8x16.splat(0x20)), CLOSE_BRACE);
      const marks = i8x16.bitmask(v128.or(closers, v128.or(equals(bytes, COMMA), equals(bytes, LF))));
      if (marks !== 0) {
        end += ctz(marks);
        break;
      }
      tag |= at.LONG_NUMBER;
      end += 16;
    }
  }
  storeNode(node, tag, start, end);
  return end;
}

/** `shapes` is the address that holds the first shape of this object, or of the objects in this array. */
function readContainer(start: i32, tag: i32, node: i32, shapes: i32): i32 {
  const depth = ((tag >> at.DEPTH_SHIFT) & 0xff) + 1;
  if (depth > at.MAX_DEPTH) return 0;
  const isObject = <i32>load<u8>(start) === OPEN_BRACE;
  let end = start + 1;
  let flags = 0;
  if (((<i32>load<u8>(end)) | 0x20) === CLOSE_BRACE) end++;
  else {
    let shape = 0;
    let longer = shapes;
    do {
      let memberTag = depth << at.DEPTH_SHIFT;
      let inner = shapes;
      if (isObject) {
        const expected = load<i32>(longer);
        shape = expected !== 0 && inline.always(hasKey(expected, end)) ? expected : findShape(shape, longer, end);
        if (shape === 0) return 0;
        const keyTag = load<i32>(shape, KEY_TAG);
        flags |= keyTag;
        memberTag |= keyTag & ~at.FLAG_BITS;
        end += load<i32>(shape, KEY_LENGTH);
        longer = shape + FIRST_LONGER;
        inner = shape + FIRST_INNER;
      }
      const member = nextNode;
      if (member === at.NODES_END) return 0;
      nextNode = member + 4 * at.NODE;
      if (opensContainer(end)) end = readContainer(end, memberTag, member, inner);
      else end = inline.always(readLeaf(end, memberTag, member));
      if (end === 0) return 0;
      flags |= load<i32>(member, 4 * at.TAG);
    } while (<i32>load<u8>(end++) === COMMA);
  }
  storeNode(node, tag | (flags & at.FLAG_BITS) | (isObject ? at.OBJECT : at.ARRAY), start, end);
  return end;
}

function storeNode(node: i32, tag: i32, start: i32, end: i32): void {
  store<i32>(node, tag, 4 * at.TAG);
  store<i32>(node, start, 4 * at.START);
  store<i32>(node, end, 4 * at.END);
  store<i32>(node, nextNode >> 2, 4 * at.AFTER);
}

function equals(bytes: v128, byte: i32): v128 {
  return i8x16.eq(bytes, i8x16.splat(<i8>byte));
}

function hasKey(shape: i32, start: i32): bool {
  const length = load<i32>(shape, KEY_LENGTH);
  let same = 0;
  while (true) {
    const differing = ~i8x16.bitmask(i8x16.eq(v128.load(shape + same, KEY_TEXT), v128.load(start + same)));
    const run = ctz(differing);
    same += run;
    if (run < 16 || same >= length) break;
  }
  return same >= length;
}

/** The shape that adds the key at `start` to `shorter`. It moves to the front of `list`. Returns 0 if there can be none. */
function findShape(shorter: i32, list: i32, start: i32): i32 {
  let link = list;
  let shape = load<i32>(link);
  for (let tried = 1; shape !== 0 && !hasKey(shape, start); tried++) {
    link = shape + SIBLING;
    shape = tried < MAX_SIBLINGS_TRIED ? load<i32>(link) : 0;
  }
  if (shape !== 0) store<i32>(link, load<i32>(shape, SIBLING));
  else shape = addShape(shorter, start);
  if (shape === 0) return 0;
  store<i32>(shape, load<i32>(list), SIBLING);
  store<i32>(list, shape);
  return shape;
}

function addShape(shorter: i32, start: i32): i32 {
  let quote = start + 1;
  while (<i32>load<u8>(quote) !== QUOTE) quote += <i32>load<u8>(quote) === BACKSLASH ? 2 : 1;
  const length = quote + 2 - start;
  const shape = nextShape;
  const size = (KEY_TEXT + length + 15) & ~15;
  const keyCount = shorter === 0 ? 1 : load<i32>(shorter, KEY_COUNT) + 1;
  if (shape + size > at.SHAPES_END || keyCount > MAX_KEYS) return 0;

  const keyTag = tagOfKey(start, quote + 1);
  if (keyTag === 0) return 0;
  for (let earlier = shorter; earlier !== 0; earlier = load<i32>(earlier, SHORTER)) {
    if (load<i32>(earlier, KEY_TAG) >> at.KEY_SHIFT === keyTag >> at.KEY_SHIFT) return 0;
  }

  nextShape += size;
  store<i32>(shape, 0, FIRST_LONGER);
  store<i32>(shape, 0, FIRST_INNER);
  store<i32>(shape, shorter, SHORTER);
  store<i32>(shape, keyTag, KEY_TAG);
  store<i32>(shape, keyCount, KEY_COUNT);
  store<i32>(shape, length, KEY_LENGTH);
  copy(shape + KEY_TEXT, start, length);
  return shape;
}
