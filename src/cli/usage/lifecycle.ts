import type { Command } from "commander";
import type * as Operations from "../commands/operations.js";
import { command } from "./program.js";

function operationCommand(
  name: keyof typeof Operations,
  usage: string,
  description: string,
  examples: string[],
): Command {
  const load = async (): Promise<(...args: never[]) => Promise<void>> =>
    (await import("../commands/operations.js"))[name];
  return command(`${name} ${usage}`, description, examples, load)
    .option("--dry-run", "only say what it would do")
    .option("--json", "print the receipt, or what it would do");
}

export function addLifecycleCommands(): void {
  command(
    "plan <config>",
    "say what this config changes, and what a run would skip, repeat or reshape",
    ["plan readings.json", "plan readings.json --json"],
    async () => (await import("../commands/plan.js")).plan,
  ).option("--json", "print JSON");

  operationCommand("backfill", "<config>", "add what lies before the range that was read", [
    "backfill readings.json --from 2026-01-01",
  ]).requiredOption("--from <value>", "the cursor value or the time to go back to");

  operationCommand("rebuild", "<config>", "read the source anew, and then replace all output", [
    "rebuild readings.json",
    "rebuild readings.json --yes",
  ])
    .option("--from <value>", "the cursor value or the time to start at (default: the earliest that was ever read)")
    .option("--allow-loss", "go on though the source no longer has all that is stored")
    .option("--yes", "do it; without this, only say what would be replaced");

  operationCommand("pause", "<id>", "stop a pipeline's runs and polls until it is resumed", ["pause meters"]);

  operationCommand("resume", "<id>", "let a paused pipeline go on", ["resume meters"]);

  operationCommand("remove", "<id> <names...>", "take back uploads or data files", [
    "remove meters june.csv",
    "remove readings 000000000012.json --dry-run",
  ]);

  operationCommand("erase", "<id>", "take the records that have a value out of all that is stored, for good", [
    "erase customers --field email --value ann@example.com",
    "erase customers --field account.id --value 17 --value 18 --yes",
  ])
    .requiredOption("--field <path>", "a path in the stored records")
    .requiredOption("--value <values...>", "compared as text; may be given again")
    .option("--yes", "do it; without this, only say what would be erased");

  operationCommand("purge", "<id>", "delete everything that a pipeline has stored, uploads included", [
    "purge meters",
    "purge meters --yes",
  ]).option("--yes", "do it; without this, only say what would be deleted");
}
