import { createContext, use } from "react";
import type { Session } from "../api/types.js";

export const SessionContext = createContext<Session | undefined>(undefined);

export function useSession(): Session & { mayWrite: boolean } {
  const session = use(SessionContext)!;
  return { ...session, mayWrite: session.scopes.includes("harvester:write") };
}
