export const SIZE = /^(\d+(?:\.\d+)?) ?(?:([KkMGT])(i?))?B$/;

/** `1KB` is 1,000 bytes and `1KiB` 1,024. */
export function bytesOf(size: string): number {
  const [, number, prefix = " ", binary] = SIZE.exec(size)!;
  return Math.round(Number(number) * (binary ? 1024 : 1000) ** " KMGT".indexOf(prefix.toUpperCase()));
}

export const DURATION = /^(\d+(?:\.\d+)?) ?(ms|s|m|h|d)$/;
export const UNIT_MS = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

export function millisecondsOf(duration: string): number {
  const [, number, unit] = DURATION.exec(duration)!;
  return Math.round(Number(number) * UNIT_MS[unit as keyof typeof UNIT_MS]);
}

export const SIGNED_DURATION = new RegExp(`^[+-]?${DURATION.source.slice(1)}`);

export function signedMillisecondsOf(duration: string): number {
  const length = millisecondsOf(duration.replace(/^[+-]/, ""));
  return duration.startsWith("-") ? -length : length;
}

/** A day, or a time with its zone. A time without one would mean something else on each machine. */
export const MOMENT = /^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d))?$/;

/** NaN for a day that does not exist. A day alone starts at midnight UTC. */
export function startTimeOf(moment: string): number {
  const day = moment.slice(0, 10);
  return new Date(day).toJSON()?.startsWith(day) ? Date.parse(moment.replace(" ", "T")) : NaN;
}

/** When a moment ends. A date without a time includes that whole day, and no moment means never. */
export function endTimeOf(moment: string | undefined): number {
  return moment === undefined ? Infinity : startTimeOf(moment) + (moment.length === 10 ? UNIT_MS.d : 0);
}

export function formatBytes(bytes: number): string {
  // What would be rounded to 1000.0 takes the next unit.
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, bytes / 0.99995)) / 3));
  return `${(bytes / 1000 ** power).toFixed(power === 0 ? 0 : 1)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}
