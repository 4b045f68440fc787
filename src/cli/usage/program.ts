import { Command, InvalidArgumentError } from "commander";
import { packageVersion } from "../../lib/built-file.js";
import { SETTINGS } from "../../schema/settings/environment.js";
import { withoutTypedCredentials } from "../terminal.js";

export const program = new Command("harvester")
  .description("Pulls data from the source that a JSON config names, and stores it as JSON: once, exact and accounted.")
  .version(packageVersion())
  .exitOverride()
  .configureOutput({ outputError: (message, write) => write(withoutTypedCredentials(message)) })
  .showHelpAfterError("(add --help for examples)")
  .addHelpText(
    "after",
    `
Examples:
  harvester init readings.csv > meters.json
  harvester run meters.json readings.csv

Exit status: 0 completed, 3 partial, 1 failed, 2 bad config or usage, 130 cancelled.
Settings (docs/config.md):\n  ${Object.keys(SETTINGS).join("\n  ")}`,
  );

/** A command's code is loaded only when it runs. */
export function command(
  usage: string,
  description: string,
  examples: string[],
  load: () => Promise<(...args: never[]) => Promise<void>>,
  parent = program,
): Command {
  return parent
    .command(usage)
    .description(description)
    .addHelpText("after", `\nExamples:\n${examples.map((example) => `  harvester ${example}`).join("\n")}`)
    .action(async (...args: unknown[]) => (await load())(...(args as never[])));
}

export function collected(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export function wholeNumber(text: string): number {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError("Give a whole number.");
  return Number(text);
}
