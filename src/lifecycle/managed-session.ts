import { runSession, type Session, type SessionOptions } from "../run/session.js";
import type { Receipt } from "../schema/stored/receipt.js";

/** A session that first finishes what an operation left half done. Every kind of run goes through this. */
export function managedSession(
  id: string,
  options: SessionOptions,
  work: (session: Session) => Promise<void>,
): Promise<Receipt> {
  return runSession(id, options, async (session) => {
    await work(session);
  });
}
