// Finds the schema of JSON Lines, as a tree of nodes. record-schema/reference.ts states the rules. Each `read` function
// takes a value's first byte, and returns the byte after its last, or GIVE_UP.
import * as at from "../record-schema/kernel-layout";

const GIVE_UP = -1;
const SPACE = 0x20;
const QUOTE = 0x22;
const PLUS = 0x2b;
const COMMA = 0x2c;
const MINUS = 0x2d;
const POINT = 0x2e;
const ZERO = 0x30;
const COLON = 0x3a;
const BACKSLASH = 0x5c;
const OPEN_LIST = 0x5b;
const CLOSE_LIST = 0x5d;
const OPEN_OBJECT = 0x7b;
const CLOSE_OBJECT = 0x7d;
const MAX_DEPTH = 300;
const MAX_EXPONENT = 100_000_000;
const INT64_DIGITS = 19;

let nodesEnd = 0;
let keysEnd = 0;
let inputEnd = 0;
let maxOptional = 0;

/** Forgets all records. Returns the node of the records themselves. */
export function reset(maxOptionalFields: i32): i32 {
  maxOptional = maxOptionalFields;
  memory.fill(at.SLOTS, 0, 2 * at.SLOT_COUNT);
  nodesEnd = at.NODES + at.NODE_BYTES;
  keysEnd = at.KEYS;
  return newNode();
}

/** Adds the whole lines at `INPUT`. After false, the nodes are of no use. */
export function observe(length: i32): bool {
  inputEnd = at.INPUT + length;
  memory.fill(inputEnd, <u8>QUOTE, at.PADDING);
  let next = pastSpace(at.INPUT);
  while (next < inputEnd) {
    next = readValue(next, at.NODES + at.NODE_BYTES, 0);
    if (next == GIVE_UP) return false;
    next = pastSpace(next);
  }
  return true;
}

function byteAt(address: i32): i32 {
  return load<u8>(address);
}

function isDigit(address: i32): bool {
  return <u32>(byteAt(address) - ZERO) < 10;
}

function pastSpace(from: i32): i32 {
  let next = from;
  while (byteAt(next) <= SPACE) next++;
  return next;
}

function addFlags(node: i32, flags: i32): void {
  store<i32>(node, load<i32>(node, at.FLAGS) | flags, at.FLAGS);
}

function raise(address: i32, value: i32): void {
  if (value > load<i32>(address)) store<i32>(address, value);
}

/** 0 if there is no room. */
function newNode(): i32 {
  if (nodesEnd == at.NODES + at.MAX_NODES * at.NODE_BYTES) return 0;
  memory.fill(nodesEnd, 0, at.NODE_BYTES);
  nodesEnd += at.NODE_BYTES;
  return nodesEnd - at.NODE_BYTES;
}

/** The node whose address is kept at `link`, which is made if there is none yet. */
function linkedNode(link: i32): i32 {
  if (load<i32>(link) == 0) store<i32>(link, newNode());
  return load<i32>(link);
}

function readValue(from: i32, node: i32, depth: i32): i32 {
  if (byteAt(from) == OPEN_OBJECT) return readObject(from, node, depth + 1);
  return byteAt(from) == OPEN_LIST ? readList(from, node, depth + 1) : inline.always(readScalar(from, node));
}

function readScalar(from: i32, node: i32): i32 {
  const first = byteAt(from);
  if (first == QUOTE) {
    const end = stringEnd(from);
    if (end != GIVE_UP && !(load<i32>(node, at.FLAGS) & at.TEXT)) addFlags(node, kindOfString(from + 1, end - 1, node));
    return end;
  }
  if (first < COLON) return readNumber(from, node);
  addFlags(node, first == 0x6e ? at.NULL : at.BOOLEAN);
  return from + (first == 0x66 ? 5 : 4);
}

function readList(from: i32, node: i32, depth: i32): i32 {
  const items = linkedNode(node + at.ITEMS);
  if (items == 0 || depth > MAX_DEPTH) return GIVE_UP;
  let next = pastSpace(from + 1);
  if (byteAt(next) == CLOSE_LIST) return next + 1;
  while (true) {
    next = readValue(next, items, depth);
    if (next == GIVE_UP) return GIVE_UP;
    next = inline.always(pastSpace(next));
    if (byteAt(next) != COMMA) return byteAt(next) == CLOSE_LIST ? next + 1 : GIVE_UP;
    next = inline.always(pastSpace(next + 1));
  }
}

function readObject(from: i32, node: i32, depth: i32): i32 {
  if (depth > MAX_DEPTH) return GIVE_UP;
  const number = load<i32>(node, at.OBJECTS) + 1;
  store<i32>(node, number, at.OBJECTS);
  let next = inline.always(pastSpace(from + 1));
  if (byteAt(next) == CLOSE_OBJECT) return next + 1;
  let likely = node + at.LIKELY_FIRST;
  while (true) {
    let member = load<i32>(likely);
    if (member != 0 && inline.always(hasKey(member, next))) {
      next += load<i32>(member, at.KEY_LENGTH);
    } else {
      const end = byteAt(next) == QUOTE ? stringEnd(next) : GIVE_UP;
      member = end == GIVE_UP ? 0 : memberOf(node, next, end);
      if (member == 0) return GIVE_UP;
      store<i32>(likely, member == load<i32>(node, at.OTHERS) ? 0 : member);
      next = end;
    }
    likely = member + at.LIKELY_NEXT;
    store<i32>(member, load<i32>(member, at.COUNT) + <i32>(load<i32>(member, at.LAST_OBJECT) != number), at.COUNT);
    store<i32>(member, number, at.LAST_OBJECT);

    next = inline.always(pastSpace(next));
    if (byteAt(next) != COLON) return GIVE_UP;
    next = inline.always(pastSpace(next + 1));
    const isNested = (byteAt(next) | 0x20) == OPEN_OBJECT;
    next = isNested ? readValue(next, member, depth) : inline.always(readScalar(next, member));
    if (next == GIVE_UP) return GIVE_UP;
    next = inline.always(pastSpace(next));
    if (byteAt(next) != COMMA) return byteAt(next) == CLOSE_OBJECT ? next + 1 : GIVE_UP;
    next = inline.always(pastSpace(next + 1));
  }
}

/** Whether the member's key, with its quotes, stands at `from`. */
function hasKey(member: i32, from: i32): bool {
  const key = load<i32>(member, at.KEY_AT);
  const length = load<i32>(member, at.KEY_LENGTH);
  let done = 0;
  while (true) {
    const same = ctz(~i8x16.bitmask(i8x16.eq(v128.load(key + done), v128.load(from + done))));
    if (done + same >= length) return true;
    if (same < 16) return false;
    done += 16;
  }
}

/** Finds or makes the member with this key. 0 if there is no room. */
function memberOf(parent: i32, start: i32, end: i32): i32 {
  let hash = parent;
  for (let next = start; next < end; next++) hash = (hash ^ byteAt(next)) * 0x01000193;
  let slot = (hash * 0x9e3779b1) >>> 16;
  for (; load<u16>(2 * slot, at.SLOTS) != 0; slot = (slot + 1) % at.SLOT_COUNT) {
    const known = at.NODES + at.NODE_BYTES * <i32>load<u16>(2 * slot, at.SLOTS);
    if (load<i32>(known, at.PARENT) == parent && hasKey(known, start)) return known;
  }
  const late = load<i32>(parent, at.LATE_MEMBERS);
  if (late > maxOptional) return linkedNode(parent + at.OTHERS);
  const member = keysEnd + end - start > at.KEYS_END ? 0 : newNode();
  if (member == 0) return 0;
  store<u16>(2 * slot, <u16>((member - at.NODES) / at.NODE_BYTES), at.SLOTS);
  store<i32>(parent, late + <i32>(load<i32>(parent, at.OBJECTS) > 1), at.LATE_MEMBERS);
  const last = load<i32>(parent, at.LAST_MEMBER);
  store<i32>(last == 0 ? parent + at.FIRST_MEMBER : last + at.NEXT, member);
  store<i32>(parent, member, at.LAST_MEMBER);
  store<i32>(member, parent, at.PARENT);
  store<i32>(member, keysEnd, at.KEY_AT);
  store<i32>(member, end - start, at.KEY_LENGTH);
  memory.copy(keysEnd, start, end - start);
  keysEnd += end - start;
  return member;
}

function stringEnd(from: i32): i32 {
  let next = from + 1;
  while (true) {
    const bytes = v128.load(next);
    const special = i8x16.bitmask(
      v128.or(i8x16.eq(bytes, i8x16.splat(<i8>QUOTE)), i8x16.eq(bytes, i8x16.splat(<i8>BACKSLASH))),
    );
    next += ctz(special | 0x10000);
    if (special == 0) continue;
    if (byteAt(next) == QUOTE) return next < inputEnd ? next + 1 : GIVE_UP;
    next += 2;
  }
}

function digitsEnd(from: i32): i32 {
  let next = from;
  while (true) {
    const values = i8x16.sub(v128.load(next), i8x16.splat(<i8>ZERO));
    const run = ctz(~i8x16.bitmask(i8x16.lt_u(values, i8x16.splat(10))));
    next += run;
    if (run < 16) return next;
  }
}

function readNumber(from: i32, node: i32): i32 {
  const isNegative = byteAt(from) == MINUS;
  const start = from + <i32>isNegative;
  let end = digitsEnd(start);
  if (end == start) return GIVE_UP;
  let digits = end - start - <i32>(byteAt(start) == ZERO);
  let scale = 0;
  let flags = at.NUMBER;
  if (byteAt(end) == POINT) {
    scale = digitsEnd(end + 1) - end - 1;
    end += 1 + scale;
    flags |= at.FRACTION;
  }
  if ((byteAt(end) | 0x20) == 0x65) {
    const sign = byteAt(++end);
    end += <i32>(sign == MINUS || sign == PLUS);
    let shift = 0;
    for (; isDigit(end); end++) shift = min(MAX_EXPONENT, 10 * shift + byteAt(end) - ZERO);
    digits += sign == MINUS ? -shift : shift;
    scale -= sign == MINUS ? -shift : shift;
    flags |= at.FRACTION;
  }
  if (digits >= INT64_DIGITS && flags == at.NUMBER && !fitsInt64(start, end, isNegative)) flags |= at.BEYOND_INT64;
  addFlags(node, flags);
  raise(node + at.DIGITS, digits);
  raise(node + at.SCALE, scale);
  return end;
}

function fitsInt64(start: i32, end: i32, isNegative: bool): bool {
  let value: u64 = 0;
  for (let next = start; next < end; next++) value = 10 * value + <u64>(byteAt(next) - ZERO);
  return end - start == INT64_DIGITS && value <= <u64>i64.MAX_VALUE + <u64>isNegative;
}

/** The number that two digits make. For anything else, it is too large for any part of a time. */
function pair(from: i32): i32 {
  const tens = byteAt(from) - ZERO;
  const ones = byteAt(from + 1) - ZERO;
  return max(<u32>tens, <u32>ones) < 10 ? 10 * tens + ones : 10_000;
}

function isHourAndMinute(from: i32): bool {
  return pair(from) < 24 && byteAt(from + 2) == COLON && pair(from + 3) < 60;
}

function daysInMonth(year: i32, month: i32): i32 {
  if (month != 2) return 30 + ((month + (month >> 3)) & 1);
  return 28 + <i32>(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0));
}

/** The flags of the text between two quotes. This also notes a timestamp's precision. */
function kindOfString(start: i32, end: i32, node: i32): i32 {
  if (end - start < 10 || byteAt(start + 4) != MINUS || byteAt(start + 7) != MINUS) return at.TEXT;
  const year = 100 * pair(start) + pair(start + 2);
  const month = pair(start + 5);
  const day = pair(start + 8);
  if (year < 1 || year > 9999 || month < 1 || month > 12 || day < 1) return at.TEXT;
  if (day > 28 && day > daysInMonth(year, month)) return at.TEXT;
  if (end - start == 10) return at.DATE;

  const hasSpace = byteAt(start + 10) == 0x20;
  if (!(hasSpace || byteAt(start + 10) == 0x54) || !isHourAndMinute(start + 11)) return at.TEXT;
  const hasSeconds = byteAt(start + 16) == COLON;
  if (hasSeconds && pair(start + 17) > 59) return at.TEXT;
  let zone = start + (hasSeconds ? 19 : 16);
  if (hasSeconds && byteAt(zone) == POINT) {
    const precision = digitsEnd(zone + 1) - zone - 1;
    if (precision < 1 || precision > 9) return at.TEXT;
    raise(node + at.PRECISION, precision);
    zone += 1 + precision;
  }
  const flags = (year < 1678 || year > 2261 ? at.BEYOND_NANOS : 0) | (hasSpace || !hasSeconds ? at.INFORMAL : 0);
  const sign = byteAt(zone);
  if (zone == end) return flags | at.LOCAL;
  if (zone + 1 == end && sign == 0x5a) return flags | at.UTC;
  const isOffset = zone + 6 == end && (sign == PLUS || sign == MINUS) && isHourAndMinute(zone + 1);
  if (!isOffset) return at.TEXT;
  return flags | (pair(zone + 1) + pair(zone + 4) == 0 ? at.UTC : at.OFFSET);
}
