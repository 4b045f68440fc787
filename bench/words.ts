// Invented words, the same on every run.

let seed = 1;
export const random = (): number => (seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0) / 2 ** 32;
/** One of 50,000, with Zipf's frequencies. */
export const word = (): string =>
  (46_656 + Math.floor(50_000 ** random()) * 31).toString(36).replace(/\d/g, (digit) => "aeioulnrst"[Number(digit)]!);
export const words = (count: number): string => Array.from({ length: count }, word).join(" ");
