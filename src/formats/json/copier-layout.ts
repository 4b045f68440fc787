// The memory that the kernel json.ts shares with record-copier.ts and quick-check.ts. Both compilers read this file, so it holds plain constants only.

export const WINDOW_BYTES = 0x400000;

// The areas of the memory, by address. A page that is never written costs nothing.
/** The steps of `records_path`, each in `STEP_BYTES`: a byte with the key's length, then the key as JSON. */
export const PATH = 0x40;
export const STEP_BYTES = 256;
export const MAX_STEPS = 32;
/** The kernel's own notes of the keys that it has checked. */
export const KNOWN_KEYS = 0x2080;
export const KNOWN_KEYS_BYTES = 0x4000;
export const INPUT = 0x7000;
export const OUTPUT = 0x408000;
/** Pairs of 32-bit numbers: a record's index and its line, wherever that is not the line after the record before. */
export const JUMPS = 0x80c000;
export const JUMPS_END = 0x1810000;

/** In place of a key's length: the step is `[]`. */
export const EACH_STEP = 0;
