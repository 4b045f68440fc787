import { planOf } from "../../lifecycle/changes/plan.js";
import { uncovered } from "../../lifecycle/erase/uncovered.js";
import { CommitLog } from "../../storage/log/commit-log.js";
import { withStore } from "../inputs.js";
import { configOrId } from "../stored-config.js";
import { say, sayJson } from "../terminal.js";

export async function plan(argument: string, { json }: { json?: boolean }): Promise<void> {
  const found = await withStore(async (store, settings) => {
    const { config } = await configOrId(argument, store, settings);
    return planOf(config, await uncovered(await CommitLog.open(store, config.id), settings), new Date());
  });
  if (json) sayJson(found);
  else say(found.effects.join("\n"));
}
