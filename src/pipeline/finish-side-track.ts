import { StoreError, toProblem } from "../lib/problem.js";
import { noteBackfill } from "../lifecycle/changes/check.js";
import { withTargets } from "../publish/with-targets.js";
import type { Session } from "../run/session.js";
import { configDigestOf, dropSideTrack, sideTrackOf } from "../run/side-track.js";
import type { Config } from "../schema/config/config.js";
import { backfillSource } from "./backfill.js";
import { rebuildSource } from "./rebuild.js";

/**
 * Finishes a back-fill or rebuild whose run died, if it had the same config. If that fails, the error is reported, and the
 * run goes on with its own work.
 */
export async function finishSideTrack(config: Config, session: Session): Promise<void> {
  const { operation, is_stopped, config: itsConfig } = sideTrackOf(session.writer.log)!;
  if (is_stopped || itsConfig !== configDigestOf(config)) return;
  try {
    await withTargets(config, session, () =>
      operation.type === "backfill"
        ? backfillSource(config, session, operation)
        : rebuildSource(config, session, operation),
    );
    if (operation.type === "backfill") await noteBackfill(operation.from, config, session);
  } catch (error) {
    if (error instanceof StoreError || session.signal.aborted) throw error;
    const problem = toProblem(error);
    await session.batch.add({
      error: { ...problem, message: `The ${operation.type} of an earlier run was not finished. ${problem.message}` },
    });
    await session.batch.commit();
  }
}

/** Call this before a run stores anything beside an unfinished back-fill or rebuild. */
export async function giveUpSideTrack(session: Session): Promise<void> {
  const { operation } = sideTrackOf(session.writer.log)!;
  const message = `An unfinished ${operation.type} was given up. It had changed nothing, and can be started again.`;
  session.notify({ code: "OPERATION_GIVEN_UP", message });
  await dropSideTrack(session);
}
