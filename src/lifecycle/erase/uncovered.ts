import type { Settings } from "../../schema/settings/settings.js";
import type { CommitLog } from "../../storage/log/commit-log.js";

/** For a reader that holds no claim: lets it read the positions and starts that an erase has encrypted. */
export async function uncovered(log: CommitLog, settings: Settings): Promise<CommitLog> {
  const fact = log.state.facts.erasures;
  if (!fact) return log;
  const { loadErasures } = await import("../../steps/erased/erasure-list.js");
  const { coverOf } = await import("./cover.js");
  log.cover = coverOf(await loadErasures(log, fact, settings));
  return log;
}
