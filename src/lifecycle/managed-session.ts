import { runSession, type Session, type SessionOptions } from "../run/session.js";
import type { Receipt } from "../schema/stored/receipt.js";

/** A session that first finishes what an operation left half done. Every kind of run goes through this. */
export function managedSession(
  id: string,
  options: SessionOptions,
  work: (session: Session) => Promise<void>,
): Promise<Receipt> {
  return runSession(id, options, async (session) => {
    session.writer.onOvertaken.push(async (now) => (await import("./erase/session.js")).tidyAfterErase(now, session));
    // A purge needs no key, and takes the erasures away too.
    if (session.writer.state.facts.erasures && options.operation !== "purge" && !session.writer.state.facts.purging)
      await (await import("./erase/session.js")).resumeErasures(session);
    await work(session);
  });
}
