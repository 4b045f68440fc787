import { DEFER } from "../compiled-step.js";
import { type Builtin, unary } from "./builtin.js";
import { integerOf, wholeNumber } from "./fractions.js";
import { literalTextOf, type Plan } from "./plan.js";
import { withSeconds } from "./timestamps.js";
import type { Evaluation } from "./values.js";

type Format = (evaluation: Evaluation, millis: number) => string;

const ISO_PICTURE = "[Y0001]-[M01]-[D01]T[H01]:[m01]:[s01].[f001][Z01:01t]";
const TIMESTAMP = /^\d{4}-[01]\d-[0-3]\d(T[0-2]\d:[0-5]\d:[0-5]\d(\.\d+)?(Z|[-+][0-2]\d:?[0-5]\d)?)?$/;
/** The years that have four digits. */
const EARLIEST = Date.UTC(1000, 0);
const LATEST = Date.UTC(10000, 0) - 1;

const COMPONENTS: Record<string, (date: Date) => number> = {
  M: (date) => date.getUTCMonth() + 1,
  D: (date) => date.getUTCDate(),
  H: (date) => date.getUTCHours(),
  m: (date) => date.getUTCMinutes(),
  s: (date) => date.getUTCSeconds(),
};
const TWO_DIGITS = Array.from({ length: 100 }, (_, number) => String(number).padStart(2, "0"));

/** Writes one marker of a picture, such as `[M01]`, or the text between two markers. */
function writerOf(part: string, zone: string): ((date: Date) => string) | undefined {
  if (!/[[\]]/.test(part)) return () => part;
  if (/^\[Y(0001|0000)?]$/.test(part)) return (date) => String(date.getUTCFullYear());
  if (part === "[f001]") return (date) => String(date.getUTCMilliseconds()).padStart(3, "0");
  if (part === "[Z01:01t]") return () => (Number(zone) === 0 ? "Z" : `${zone.slice(0, 3)}:${zone.slice(3)}`);
  const component = COMPONENTS[part[1]!];
  if (component && /^\[(.0[01]|[ms])]$/.test(part)) return (date) => TWO_DIGITS[component(date)]!;
  if (component && /^\[(.1|[MDH])]$/.test(part)) return (date) => String(component(date));
  return undefined;
}

/** Undefined unless the picture and the zone are common literals. */
function formatOf([picturePlan, zonePlan]: Plan[]): Format | undefined {
  const hasPicture = picturePlan && !(picturePlan.kind === "literal" && picturePlan.value === undefined);
  const picture = hasPicture ? literalTextOf(picturePlan) : ISO_PICTURE;
  const zone = zonePlan ? literalTextOf(zonePlan) : "+0000";
  if (picture === undefined || !zone || !/^[-+][01]\d[0-5]\d$/.test(zone)) return undefined;
  const parts = picture.split(/(\[[^[\]]*])/).filter((part) => part !== "");
  const writers = parts.flatMap((part) => writerOf(part, zone) ?? []);
  if (writers.length < parts.length) return undefined;
  const offset = 60_000 * (60 * Number(zone.slice(0, 3)) + Number(zone[0]! + zone.slice(3)));
  return (evaluation, millis) => {
    if (millis + offset < EARLIEST || millis + offset > LATEST) throw DEFER;
    evaluation.spend(writers.length + (picture.length >> 4));
    const date = new Date(millis + offset);
    let text = "";
    for (const write of writers) text += write(date);
    return text;
  };
}

/** A time with no zone is local. The sandbox has no environment, so there `TZ` does not change the machine's zone. */
// eslint-disable-next-line no-restricted-properties -- Node itself reads it, so it is no setting
const SHARES_LOCAL_TIME = process.env.TZ === undefined;

function millisOf(given: string): number {
  const text = withSeconds(given);
  const match = TIMESTAMP.exec(text);
  const isLocal = match?.[1] !== undefined && match[3] === undefined;
  if (!match || (isLocal && !SHARES_LOCAL_TIME)) throw DEFER;
  return Date.parse(text);
}

let lastParsed: { text: string; millis: number } | undefined;

/** The records of one parent have the same start. */
function rememberedMillisOf(text: string): number {
  if (lastParsed?.text !== text) lastParsed = { text, millis: millisOf(text) };
  return lastParsed.millis;
}

export const DATE_FUNCTIONS: Record<string, Builtin> = {
  toMillis: unary((evaluation, value) => wholeNumber(rememberedMillisOf(evaluation.text(value)))),
  millis: { takes: [0, 0], compile: () => (evaluation) => wholeNumber(evaluation.now()) },
  fromMillis: {
    takes: [1, 3],
    takesContext: true,
    compile(operands) {
      const format = formatOf(operands.slice(1));
      if (!format) return undefined;
      return (evaluation, value) =>
        value === undefined ? undefined : format(evaluation, integerOf(evaluation.number(value)));
    },
  },
  now: {
    takes: [0, 2],
    compile(operands) {
      const format = formatOf(operands);
      if (!format) return undefined;
      let last = { millis: 0, text: "" };
      return (evaluation) => {
        const millis = evaluation.now();
        if (millis !== last.millis) last = { millis, text: format(evaluation, millis) };
        return last.text;
      };
    },
  },
};
