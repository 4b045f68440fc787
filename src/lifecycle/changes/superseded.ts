import { digest } from "../../lib/digest.js";
import { HarvesterError } from "../../lib/problem.js";
import type { Session } from "../../run/session.js";
import type { Config } from "../../schema/config/config.js";
import { masked } from "../../schema/config/masking.js";
import type { Rebuilt } from "../../schema/stored/scope.js";

// A polling run or a schedule keeps the config that it was started with. After a rebuild under another config it must
// not go on, or it would add records of the old shape, expire by the old age, or even rebuild back.

/** The fact that a rebuild's commit sets. */
export function rebuiltFact(config: Config, { writer }: Session): Rebuilt {
  const { started_at, claim } = writer.run;
  return { started_at, config: digestOf(config), is_job: claim.job !== undefined };
}

/** Throws if the pipeline has been rebuilt under another config since this one was read, at `readAt`. */
export function checkNotSuperseded(config: Config, { writer }: Session, readAt: string): void {
  const { rebuilt } = writer.state.facts;
  if (!rebuilt || rebuilt.started_at <= readAt || rebuilt.config === digestOf(config)) return;
  // The service restarts its own jobs when their config changes.
  if (rebuilt.is_job && writer.run.claim.job) return;
  throw new HarvesterError(
    "CONFIG_SUPERSEDED",
    `Pipeline ${config.id} was rebuilt under another config at ${rebuilt.started_at}, while this run still had the old one`,
    "Nothing is lost. Start the pipeline again, with the config that the rebuild had.",
  );
}

/** Credentials are left out, since the digest is not keyed. */
function digestOf({ on_change, ...config }: Config): string {
  return digest(masked(config));
}
