/** A zone's offset at some instant. */
export interface Offset {
  seconds: number;
  /** `+01:00` */
  text: string;
}

/** Takes seconds since 1970. */
export type TimeZone = (instant: number) => Offset;

const UTC: Offset = { seconds: 0, text: "Z" };
const UTC_NAMES = /^((Etc\/)?(UTC|GMT|Zulu|Universal)|Z|[+-]00:?00)$/i;
const FIXED = /^(?:UTC|GMT)?([+-])(\d\d):?(\d\d)$/;
const DAY = 86_400;
const MAX_DAYS_KEPT = 100_000;
/** The range of `Date`, less a margin. */
const MAX_INSTANT = 8e12;

/** Undefined for UTC and for a name that is not known: such timestamps are given in UTC, which is the same instant. */
export function timeZoneOf(name: string): TimeZone | undefined {
  if (UTC_NAMES.test(name)) return undefined;
  const fixed = parseOffset(name);
  if (fixed) return () => fixed;
  const format = formatFor(name);
  if (!format) return undefined;

  // Local mean time, as in Berlin before 1893, has an offset with seconds, which RFC 3339 cannot spell.
  const lookUp = (instant: number): Offset => {
    const spelt = format.format(1000 * instant).replace(/^.*GMT/, "");
    return parseOffset(spelt.replace("\u2212", "-") || "+00:00") ?? UTC;
  };
  /** A look-up takes microseconds, so offsets are kept by day. Null marks a day on which the offset changes. */
  const byDay = new Map<number, Offset | null>();
  return (instant) => {
    if (Math.abs(instant) > MAX_INSTANT) return UTC;
    const day = Math.floor(instant / DAY);
    let offset = byDay.get(day);
    if (offset === undefined) {
      const first = lookUp(day * DAY);
      offset = first.text === lookUp((day + 1) * DAY - 1).text ? first : null;
      if (byDay.size >= MAX_DAYS_KEPT) byDay.clear();
      byDay.set(day, offset);
    }
    return offset ?? lookUp(instant);
  };
}

function formatFor(timeZone: string): Intl.DateTimeFormat | undefined {
  try {
    return new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "longOffset" });
  } catch {
    return undefined;
  }
}

function parseOffset(text: string): Offset | undefined {
  const [, sign, hours, minutes] = FIXED.exec(text) ?? [];
  if (sign === undefined) return undefined;
  const seconds = 3600 * Number(hours) + 60 * Number(minutes);
  return { seconds: sign === "-" ? -seconds : seconds, text: `${sign}${hours}:${minutes}` };
}
