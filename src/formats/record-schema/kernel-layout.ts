// The memory that kernels/record-schema.ts shares with kernel.ts. Both compilers read this file, so it holds plain constants only.

/** A hash table of members by parent and key. A slot has a node's number in two bytes, or 0. */
export const SLOTS = 1024;
export const SLOT_COUNT = 65536;
/** A node stands for one place in the records. Number 0 is not used, and number 1 is the records themselves. */
export const NODES = 132096;
export const NODE_BYTES = 80;
export const MAX_NODES = 32768;
/** The members' keys, with their quotes. */
export const KEYS = 2753536;
export const KEYS_END = 4849664;
export const INPUT = 4849728;
/** Quotes that follow the input, so that a search for the end of a string stops. */
export const PADDING = 32;

// A node's 32-bit fields, as offsets. Those that name a node hold its address, or 0.
export const FLAGS = 0;
export const DIGITS = 4;
export const SCALE = 8;
export const PRECISION = 12;
export const ITEMS = 16;
/** How many objects the place has had. */
export const OBJECTS = 20;
export const FIRST_MEMBER = 24;
export const LAST_MEMBER = 28;
/** How many members the first object lacked. */
export const LATE_MEMBERS = 32;
/** The values of the keys that came after the object had become a map. */
export const OTHERS = 36;
/** The member that the last object began with. */
export const LIKELY_FIRST = 40;
// Of a member.
export const PARENT = 44;
export const NEXT = 48;
/** The member that followed it the last time. */
export const LIKELY_NEXT = 52;
export const KEY_AT = 56;
export const KEY_LENGTH = 60;
/** How many objects had the key, and the number of the last. */
export const COUNT = 64;
export const LAST_OBJECT = 68;

// Flags.
export const NULL = 1;
export const BOOLEAN = 2;
export const NUMBER = 4;
export const FRACTION = 8;
export const BEYOND_INT64 = 16;
export const TEXT = 32;
export const DATE = 64;
export const UTC = 128;
export const OFFSET = 256;
export const LOCAL = 512;
export const BEYOND_NANOS = 1024;
export const INFORMAL = 2048;
