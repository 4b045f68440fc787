import { openExisting } from "../../outputs/read-stored.js";
import { describeReplayed, replay as replayEvents, type ReplayRequest, stateOfReplay } from "../../publish/replay.js";
import { contextOf, currentConfig, requireId, withStore } from "../inputs.js";
import { EXIT, say, sayJson, warnProblem } from "../terminal.js";

export function replay(
  id: string,
  { config: file, json, ...request }: ReplayRequest & { config?: string; json?: boolean },
): Promise<void> {
  return withStore(async (store, settings) => {
    await openExisting(store, requireId(id));
    const results = await replayEvents(await currentConfig(store, id, file), request, contextOf(store, settings));
    results.flatMap(({ errors }) => errors).forEach(warnProblem);
    if (json) sayJson(results);
    else say(results.map(describeReplayed).join("\n"));
    process.exitCode = EXIT[stateOfReplay(results)];
  });
}
