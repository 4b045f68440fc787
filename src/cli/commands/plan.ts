import { planOf } from "../../lifecycle/changes/plan.js";
import { CommitLog } from "../../storage/log/commit-log.js";
import { withStore } from "../inputs.js";
import { configOrId } from "../stored-config.js";
import { say, sayJson } from "../terminal.js";

export async function plan(argument: string, { json }: { json?: boolean }): Promise<void> {
  const { config } = await configOrId(argument);
  const found = await withStore(async (store) => planOf(config, await CommitLog.open(store, config.id), new Date()));
  if (json) sayJson(found);
  else say(found.effects.join("\n"));
}
