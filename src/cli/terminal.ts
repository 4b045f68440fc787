import { once } from "node:events";
import { hideCredentials } from "../lib/hide-credentials.js";
import type { Problem } from "../lib/problem.js";
import type { Waiting } from "../schema/stored/events.js";
import type { Notice, RunState } from "../schema/stored/receipt.js";

export const EXIT = { completed: 0, failed: 1, usage: 2, partial: 3, cancelled: 130 } satisfies Record<
  RunState | "usage",
  number
>;

/** Escapes control characters, so that names and values from users' files cannot inject terminal escape sequences. */
export function printable(text: string): string {
  return text.replace(/(?!\n)\p{Cc}/gu, (control) => `\\x${control.charCodeAt(0).toString(16).padStart(2, "0")}`);
}

export function say(text: string): void {
  process.stdout.write(`${printable(text)}\n`);
}

export function sayJson(value: unknown, indent = 2): void {
  process.stdout.write(`${JSON.stringify(value, undefined, indent)}\n`);
}

/** Hides credentials in the command-line arguments that a message quotes. Any argument may be a URL with a password. */
export function withoutTypedCredentials(message: string): string {
  let shown = message;
  for (const argument of process.argv.slice(2)) {
    shown = shown.replaceAll(argument, () => hideCredentials(argument));
  }
  return shown;
}

export function warn(text: string): void {
  process.stderr.write(`${printable(text)}\n`);
}

export function warnNotice({ code, message }: Notice): void {
  warn(`notice ${code}: ${message}`);
}

export function warnProblem({ code, message, hint }: Problem): void {
  warn(`error ${code}: ${withoutTypedCredentials(message)}\n  ${hint}`);
}

export function warnWaiting({ until, reason }: Waiting): void {
  warn(`waiting until ${until}: ${reason}`);
}

/** Writes to stdout, respecting backpressure. */
export async function emit(data: Buffer | string): Promise<void> {
  if (!process.stdout.write(data)) await once(process.stdout, "drain");
}

export function table(rows: string[][]): string {
  const widths = rows[0]!.map((_, column) => Math.max(...rows.map((row) => row[column]!.length)));
  return rows
    .map((row) =>
      row
        .map((cell, column) => cell.padEnd(widths[column]!))
        .join("  ")
        .trimEnd(),
    )
    .join("\n");
}
