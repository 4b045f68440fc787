import type { Progress } from "../schema/events.js";
import { plural } from "../schema/words.js";
import { formatBytes, printable } from "./terminal.js";

const BAR_WIDTH = 20;

export function progressLine(
  { source, records, bytes_done, bytes_total }: Progress,
  elapsedMs: number,
  columns: number,
): string {
  const share = bytes_total === 0 ? 1 : bytes_done / bytes_total;
  const bar = "█".repeat(Math.floor(share * BAR_WIDTH)).padEnd(BAR_WIDTH, "░");
  const rate = (1000 * bytes_done) / Math.max(1, elapsedMs);
  const left = rate > 0 ? `${formatSeconds((bytes_total - bytes_done) / rate)} left` : "starting";
  const line = [
    `${bar} ${Math.floor(share * 100)}%`,
    `${formatBytes(rate)}/s`,
    left,
    plural(records, "record"),
    printable(source),
  ];
  return line
    .join("  ")
    .replaceAll("\n", " ")
    .slice(0, columns - 1);
}

function formatSeconds(exact: number): string {
  const seconds = Math.ceil(exact);
  if (seconds < 60) return `${seconds}s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes}m ${seconds % 60}s` : `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}
