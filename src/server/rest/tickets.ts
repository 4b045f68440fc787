import { Type } from "@sinclair/typebox";
import { type Caller, unauthorized } from "../auth.js";
import type { Keyring } from "../../storage/keyring.js";

// A ticket is a short-lived credential in a download URL. A link cannot carry an Authorization header, and a file that
// a page fetches itself has to fit into the browser's memory.

export const TICKET_SECONDS = 60;

export const Ticket = Type.Optional(Type.String({ description: "In place of a token. `/v1/download-link` gives it." }));

interface Admission {
  path: string;
  until: number;
  caller: Caller;
}

export function ticketFor(caller: Caller, path: string, keyring: Keyring, now = Date.now()): string {
  return keyring.encrypt({ path, until: now + TICKET_SECONDS * 1000, caller } satisfies Admission).sealed;
}

export function callerOfTicket(sealed: string, url: string, keyring: Keyring): Caller {
  const admission = keyring.tryDecrypt<Admission>({ sealed });
  if (admission && admission.path === url.split("?")[0] && Date.now() < admission.until)
    return { ...admission.caller, isByLink: true };
  throw unauthorized("The link has lapsed, or is for another file");
}
