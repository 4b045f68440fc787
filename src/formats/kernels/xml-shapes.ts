// The XML kernel's copy of the shapes in formats/xml/shapes.ts. The kernel never adds to them or changes them.

import { allocate, areEqual, byteAt, freeFrom } from "./xml-memory";

export class Shape {
  index: i32;
  parent: Shape;
  /** The address of `"name":`. */
  key: i32;
  nameLength: i32;
  isArray: bool;
  isObject: bool;
  isRecord: bool;
  /** Whether the record is the whole document, and so is written under its name. */
  isWrapped: bool;
  hasChildren: bool;
  /** The first child, and the next sibling, that such an element had last time. They spare most searches. */
  likelyFirst: Shape;
  likelyNext: Shape;
  /** The address of the last element that had this shape. */
  lastElement: i32;
}

export const NO_SHAPE = changetype<Shape>(0);
/** The quotes and the colon of a key. */
export const KEY_PUNCTUATION = 3;

let shapes = 0;
/** A hash table of shapes by parent and name, with linear probing. */
let slots = 0;
let slotMask = 0;

/** Frees all memory, and makes room for `count` shapes. */
export function clearShapes(count: i32): void {
  freeFrom(i32(__heap_base));
  const slotCount = 4 << (32 - clz(count));
  slotMask = slotCount - 1;
  shapes = allocate(count * i32(offsetof<Shape>()));
  slots = allocate(4 * slotCount);
  memory.fill(shapes, 0, slots + 4 * slotCount - shapes);
}

/** Shape 0 lies above the root element, and needs no call. */
export function setShape(
  index: i32,
  parent: i32,
  key: i32,
  keyLength: i32,
  isArray: bool,
  isObject: bool,
  isRecord: bool,
  isWrapped: bool,
): void {
  const shape = shapeAt(index);
  shape.index = index;
  shape.parent = shapeAt(parent);
  shape.parent.hasChildren = true;
  shape.key = key;
  shape.nameLength = keyLength - KEY_PUNCTUATION;
  shape.isArray = isArray;
  shape.isObject = isObject;
  shape.isRecord = isRecord;
  shape.isWrapped = isWrapped;

  let slot = firstSlot(shape.parent, key + 1);
  while (load<Shape>(slots + 4 * slot) !== NO_SHAPE) slot = (slot + 1) & slotMask;
  store<Shape>(slots + 4 * slot, shape);
}

export function shapeAt(index: i32): Shape {
  return changetype<Shape>(shapes + index * i32(offsetof<Shape>()));
}

/** Finds the shape for the tag whose name is at `name`. saxes has checked every name that a shape has. */
export function findChild(parent: Shape, name: i32): Shape {
  let slot = firstSlot(parent, name);
  while (true) {
    const shape = load<Shape>(slots + 4 * slot);
    if (shape === NO_SHAPE || (shape.parent === parent && hasName(shape, name))) return shape;
    slot = (slot + 1) & slotMask;
  }
}

export function hasName(shape: Shape, name: i32): bool {
  const known = shape.key + 1;
  const length = shape.nameLength;
  return inline.always(areEqual(name, known, length) && endsName(byteAt(name + length)));
}

/** White space, `>` or `/` in a tag, and the quote in a key. */
function endsName(byte: i32): bool {
  return byte === 0x3e || byte <= 0x22 || byte === 0x2f;
}

/** FNV-1a. */
function firstSlot(parent: Shape, name: i32): i32 {
  let hash = changetype<i32>(parent);
  for (let at = name; !endsName(byteAt(at)); at++) hash = (hash ^ byteAt(at)) * 0x01000193;
  return (hash ^ (hash >>> 15)) & slotMask;
}
