import type { ReactNode } from "react";

export { formatBytes as size } from "../../../src/lib/units.js";
export { plural as counted } from "../../../src/lib/words.js";

const SPANS: [Intl.RelativeTimeFormatUnit, number][] = [
  ["day", 86_400_000],
  ["hour", 3_600_000],
  ["minute", 60_000],
];
const relative = new Intl.RelativeTimeFormat("en");
const absolute = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });

export function count(number: number): string {
  return Math.round(number).toLocaleString("en");
}

export function duration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 120_000) return `${(ms / 1000).toFixed(1)} s`;
  return ms < 7_200_000 ? `${Math.round(ms / 60_000)} min` : `${(ms / 3_600_000).toFixed(1)} h`;
}

export function moment(time: string | Date): string {
  return absolute.format(new Date(time));
}

function fromNow(time: string | Date): string {
  const ms = new Date(time).getTime() - Date.now();
  const span = SPANS.find(([, length]) => Math.abs(ms) >= length);
  if (span) return relative.format(Math.round(ms / span[1]), span[0]);
  return ms > 2000 ? "within a minute" : "just now";
}

export function Ago({ time, otherwise = "–" }: { time?: string | Date; otherwise?: string }): ReactNode {
  if (!time) return <span className="muted">{otherwise}</span>;
  return (
    <time dateTime={String(time)} title={moment(time)}>
      {fromNow(time)}
    </time>
  );
}

export function clipped(text: string, most: number): string {
  return text.length > most ? `${text.slice(0, most)}…` : text;
}
