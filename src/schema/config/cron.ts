import { createRequire } from "node:module";
import { type Static, Type } from "@sinclair/typebox";
import type * as NodeCron from "node-cron";
import { UNIT_MS } from "../../lib/units.js";
import { section, text } from "./building-blocks.js";

export const Schedule = section(
  {
    cron: Type.String({
      minLength: 1,
      maxLength: 500,
      description: "Five fields, or six with seconds first.",
      examples: ["30 2 * * *"],
    }),
    timezone: Type.Optional(text("An IANA time zone. Default: `UTC`.", "Europe/Athens")),
  },
  { description: "The service runs the pipeline at these times. So does `harvester run`, which stays up for them." },
);

export type Schedule = Static<typeof Schedule>;

/** Long enough for the rarest day, such as a fifth Monday in February. */
const DAYS_SEARCHED = 40 * 366;

/** Loaded on demand, since most runs have no schedule. */
const nodeCron = (): typeof NodeCron => createRequire(import.meta.url)("node-cron") as typeof NodeCron;

/**
 * The first scheduled time after `after`. Throws for an expression or zone that is not valid. node-cron reads the
 * expression. Its own timer is not used, since that skips a time in the spring gap and cannot look into the past.
 */
export function nextScheduled({ cron, timezone = "UTC" }: Schedule, after: number): number | undefined {
  const { hour, minute, second } = nodeCron().parse(cron);
  const offsetAt = offsetReader(timezone);
  // A list may name a value many times.
  const hours = [...new Set(hour)];
  const minutes = [...new Set(minute)];
  const seconds = [...new Set(second)];
  const times = hours.flatMap((h) => minutes.flatMap((m) => seconds.map((s) => ((h * 60 + m) * 60 + s) * 1000)));
  const tasks = dayExpressions(cron).map((days) => nodeCron().createTask(days, () => undefined, { timezone: "UTC" }));
  try {
    const today = Math.floor((after + offsetAt(after)) / UNIT_MS.d);
    for (let day = today - 1; day < today + DAYS_SEARCHED; day++) {
      const midnight = day * UNIT_MS.d;
      if (!tasks.some((task) => task.match(new Date(midnight)))) continue;
      const instantsOf = wallClockOf(midnight, offsetAt, hours.length === 24);
      const due = times.flatMap((time) => instantsOf(midnight + time)).filter((instant) => instant > after);
      if (due.length > 0) return due.reduce((a, b) => Math.min(a, b));
    }
    return undefined;
  } finally {
    for (const task of tasks) void task.destroy();
  }
}

/**
 * When a schedule's next run is due: at its first time after `since`, when the schedule was first started, and after
 * `lastRun`. So no time before the start counts as missed, and all the times that were missed share one run.
 */
export function nextDue(schedule: Schedule, since: string, lastRun = since): number {
  const after = Math.max(Date.parse(since), Date.parse(lastRun));
  return nextScheduled(schedule, after) ?? Infinity;
}

/**
 * Cron expressions that match midnight on the scheduled days. As in crontab, if both a date and a weekday are given,
 * either may match.
 */
function dayExpressions(cron: string): string[] {
  const fields = cron.trim().split(/\s+/);
  if (fields.length === 1) return [/hourly/i.test(cron) ? "0 0 * * *" : cron];
  const [date, month, weekday] = fields.slice(-3) as [string, string, string];
  const hasBoth = !/^[*?]/.test(date) && !/^[*?]/.test(weekday);
  return hasBoth ? [`0 0 ${date} ${month} *`, `0 0 * ${month} ${weekday}`] : [`0 0 ${date} ${month} ${weekday}`];
}

/**
 * Returns a function from one day's wall-clock times to instants. A time that daylight saving skips moves forward by
 * the length of the gap.
 */
function wallClockOf(
  midnight: number,
  offsetAt: (time: number) => number,
  isHourly: boolean,
): (wall: number) => number[] {
  let earlier = midnight - UNIT_MS.d;
  let change = midnight + 2 * UNIT_MS.d;
  const before = offsetAt(earlier);
  const after = offsetAt(change);
  if (before === after) return (wall) => [wall - before];
  while (change - earlier > 1) {
    const middle = Math.floor((earlier + change) / 2);
    if (offsetAt(middle) === before) earlier = middle;
    else change = middle;
  }
  return (wall) => {
    const first = wall - before;
    const second = wall - after;
    if (second < change) return [first];
    if (first >= change) return [second];
    // When daylight saving ends, one hour occurs twice. Only a schedule that covers every hour runs in both.
    return isHourly ? [first, second] : [first];
  };
}

function offsetReader(timeZone: string): (time: number) => number {
  const format = new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "longOffset" });
  return (time) => {
    const [, sign, hours = 0, minutes = 0] = /GMT(?:([+-])(\d\d):(\d\d))?/.exec(format.format(time))!;
    return (sign === "-" ? -1 : 1) * (Number(hours) * UNIT_MS.h + Number(minutes) * UNIT_MS.m);
  };
}
