import { HarvesterError } from "../lib/problem.js";
import { runSession, type Session, type SessionOptions } from "../run/session.js";
import { unfinishedOperation } from "../schema/stored/facts.js";
import type { Receipt } from "../schema/stored/receipt.js";

/** A session that first finishes what an operation left half done. Every kind of run goes through this. */
export function managedSession(
  id: string,
  options: SessionOptions,
  work: (session: Session) => Promise<void>,
): Promise<Receipt> {
  async function managed(session: Session): Promise<void> {
    const { writer } = session;
    writer.onOvertaken.push(async (now) => (await import("./erase/session.js")).tidyAfterErase(now, session));
    writer.onOvertaken.push(async (now) => (await import("./purge/overtaken.js")).undoAfterPurge(session, now));
    if (writer.state.facts.purging) {
      // Only a run that someone has just started begins a new life. Any other was meant for the pipeline that is gone.
      const isVacant = writer.run.claim.job !== undefined || options.operation !== undefined;
      await (await import("./purge/purge.js")).finishPurge(session, { isVacant });
      if (options.operation === "purge") return;
      if (isVacant)
        throw new HarvesterError("PIPELINE_PURGED", `${id} has been purged`, "Store a config to start anew.");
    }
    // A purge needs no key, and takes the erasures away too.
    if (writer.state.facts.erasures && options.operation !== "purge")
      await (await import("./erase/session.js")).resumeErasures(session);
    if (writer.state.facts.removing && options.operation !== "purge")
      await (await import("./remove/remove.js")).finishRemoval(session);
    await work(session);
  }
  return runSession(id, options, (session) => managed(session).finally(() => tellOfUnfinished(session)));
}

/** A cancel or a failure does not take back an operation that has begun to remove data. */
function tellOfUnfinished({ writer, notify }: Session): void {
  const operation = unfinishedOperation(writer.state.facts);
  if (!operation) return;
  const message = `The ${operation} has begun, and cannot be taken back. The pipeline's next run of any kind finishes it.`;
  notify({ code: "OPERATION_UNFINISHED", message });
}
