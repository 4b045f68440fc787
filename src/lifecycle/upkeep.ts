import type { Upkeep } from "../clients/session/context.js";
import type { Session } from "../run/session.js";
import type { Config } from "../schema/config/config.js";

/** Retention and compaction, as far as the config has them. Expiry comes first, so that nothing is joined only to be removed. */
export async function upkeepOf(config: Config, session: Session): Promise<Upkeep | undefined> {
  const all: Upkeep[] = [];
  if (config.retention) all.push(new (await import("./retention.js")).Retention(config, session));
  if (config.output?.compact_after)
    all.push(new (await import("./compaction/compaction.js")).Compaction(config, session));
  if (all.length === 0) return undefined;
  return {
    get dueAt(): number {
      return Math.min(...all.map(({ dueAt }) => dueAt));
    },
    async runIfDue(): Promise<void> {
      for (const one of all) await one.runIfDue();
    },
  };
}
