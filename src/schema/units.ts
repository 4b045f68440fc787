export const SIZE = /^(\d+(?:\.\d+)?) ?(?:([KkMGT])(i?))?B$/;

/** `1KB` is 1,000 bytes and `1KiB` 1,024. */
export function bytesOf(size: string): number {
  const [, number, prefix = " ", binary] = SIZE.exec(size)!;
  return Math.floor(Number(number) * (binary ? 1024 : 1000) ** " KMGT".indexOf(prefix.toUpperCase()));
}
