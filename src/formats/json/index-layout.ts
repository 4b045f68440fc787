// The memory that the kernel record-index.ts shares with lazy-record.ts. Both compilers read this file, so it holds plain constants only.

// A node stands for one JSON value. Its four 32-bit fields are counted here in fields, not bytes.
export const TAG = 0;
export const START = 1;
export const END = 2;
/** The first node that is not inside this one. */
export const AFTER = 3;
export const NODE = 4;

// A tag holds the value's kind, its flags, its depth, and its key's number if it is a member of an object.
export const KIND_BITS = 7;
export const DEPTH_SHIFT = 8;
export const KEY_SHIFT = 16;

export const NULL = 0;
export const FALSE = 1;
export const TRUE = 2;
export const NUMBER = 3;
export const STRING = 4;
export const ARRAY = 5;
export const OBJECT = 6;

// Flags. An array or object has the flags of everything inside it.
/** A string has a backslash. */
export const ESCAPED = 8;
export const NOT_ASCII = 16;
/** A key is not spelt as `JSON.stringify` spells it. */
export const RESPELT_KEY = 32;
/** A key means something to JavaScript or JSONata: it is all digits, is `__proto__`, or starts with `_jsonata_`. */
export const SPECIAL_KEY = 64;
/** A number has 16 characters or more. */
export const LONG_NUMBER = 128;
export const FLAG_BITS = 248;

export const MAX_DEPTH = 64;

// The areas of the memory, by address. The nodes come first, so that a node's number is its place in an Int32Array.
export const NODES_END = 0x100000;
export const SHAPES = 0x100000;
export const SHAPES_END = 0x200000;
export const INPUT = 0x200000;
export const MAX_INPUT_BYTES = 0x100000;
export const OUTPUT = 0x300040;
export const OUTPUT_END = 0x500000;
/** Text that the steps write into every record. */
export const CONSTANTS = 0x500040;
export const CONSTANTS_END = 0x600000;
