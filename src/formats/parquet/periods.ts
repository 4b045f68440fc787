import { date, timestamp } from "./values.js";

/** pandas stores a period as a count of its units since 1970. */
type PeriodWriter = (ordinal: bigint) => string;

/** A multiplier, as in `15min`, is ignored: it lengthens the period but does not change the stored ordinal. */
const FREQUENCY = /^\d*([A-Za-z]+)(?:-([A-Z]{3}))?$/;
/** Frequency names from pandas before 2.2, and from pandas' date offsets. */
const ALIASES = new Map(
  Object.entries({ A: "Y", YE: "Y", QE: "Q", ME: "M", H: "h", T: "min", S: "s", L: "ms", U: "us", N: "ns" }),
);
const WEEKDAYS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];
/** 1 January 1970 was a Thursday. */
const FIRST_WEEKDAY = WEEKDAYS.indexOf("THU");

/** Spells a period as pandas prints it, with ISO 8601's `T` before a time. Undefined for an unknown frequency. */
export function periodWriter(frequency: string): PeriodWriter | undefined {
  const [, unit = "", anchor = "SUN"] = FREQUENCY.exec(frequency) ?? [];
  switch (ALIASES.get(unit) ?? unit) {
    case "Y":
      return (ordinal) => year(Number(ordinal));
    case "Q":
      return (ordinal) => `${year(Math.floor(Number(ordinal) / 4))}Q${remainder(Number(ordinal), 4) + 1}`;
    case "M":
      return (ordinal) => month(Number(ordinal));
    case "W":
      return WEEKDAYS.includes(anchor) ? (ordinal) => week(Number(ordinal), WEEKDAYS.indexOf(anchor)) : undefined;
    case "B":
      return (ordinal) => businessDay(Number(ordinal));
    case "D":
      return (ordinal) => date(Number(ordinal));
    case "h":
      return (ordinal) => timestamp(3600n * ordinal, 0).slice(0, -":00".length);
    case "min":
      return (ordinal) => timestamp(60n * ordinal, 0).slice(0, -":00".length);
    case "s":
      return (ordinal) => timestamp(ordinal, 0);
    case "ms":
      return (ordinal) => timestamp(ordinal, 3);
    case "us":
      return (ordinal) => timestamp(ordinal, 6);
    case "ns":
      return (ordinal) => timestamp(ordinal, 9);
  }
  return undefined;
}

function year(ordinal: number): string {
  const number = 1970 + ordinal;
  return (number < 0 ? "-" : "") + String(Math.abs(number)).padStart(4, "0");
}

function month(ordinal: number): string {
  return `${year(Math.floor(ordinal / 12))}-${String(remainder(ordinal, 12) + 1).padStart(2, "0")}`;
}

function week(ordinal: number, lastWeekday: number): string {
  const lastDay = 7 * ordinal + lastWeekday - FIRST_WEEKDAY;
  return `${date(lastDay - 6)}/${date(lastDay)}`;
}

function businessDay(ordinal: number): string {
  const daysSinceMonday = FIRST_WEEKDAY - 1;
  const fromMonday = ordinal + daysSinceMonday;
  return date(7 * Math.floor(fromMonday / 5) + remainder(fromMonday, 5) - daysSinceMonday);
}

function remainder(value: number, divisor: number): number {
  return ((value % divisor) + divisor) % divisor;
}
