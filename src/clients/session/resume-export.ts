import { createHash, randomUUID } from "node:crypto";
import { HarvesterError, StoreError } from "../../lib/problem.js";
import type { StoredExport } from "../../schema/stored/export.js";
import type { ExportSlot } from "../../storage/export-vault.js";
import type { HttpClient } from "../http/client.js";
import type { HttpRequest } from "../http/message.js";
import type { StreamedReply } from "../http/streamed-body.js";
import type { Context } from "./context.js";

export interface ExportSteps<Result> {
  /** Gives undefined for an export that does not fit this call after all. */
  resume(started: StoredExport): Promise<Result | undefined>;
  /** Sends the request. If that starts an export, it saves the export before it waits. */
  start(): Promise<Result>;
}

/** Goes on with the export that an earlier run left. If there is none, or the server has given it up, starts anew. */
export async function resumeOrStart<Result>(
  slot: ExportSlot | undefined,
  steps: ExportSteps<Result>,
  notify: Context["notify"],
): Promise<Result> {
  const started = await slot?.load();
  if (started) {
    try {
      const result = await steps.resume(started);
      if (result !== undefined) {
        if (slot!.isInherited())
          notify({ code: "EXPORT_RESUMED", message: "An export that an earlier run or poll started was read." });
        return result;
      }
    } catch (error) {
      if (!endsExport(error)) throw error;
      notify({ code: "EXPORT_STARTED_ANEW", message: `An earlier export could not be read: ${error.message}.` });
    }
    await slot!.remove();
  }
  try {
    return await steps.start();
  } catch (error) {
    if (endsExport(error)) await slot?.remove();
    throw error;
  }
}

/** `HttpClient.open`, with the export of a 202 kept in `slot`. */
export function openOrResume(
  client: HttpClient,
  request: HttpRequest,
  slot: ExportSlot | undefined,
  notify: Context["notify"],
): Promise<StreamedReply> {
  const steps: ExportSteps<StreamedReply> = {
    resume: ({ address }) => client.openResult(client.waitFor(request), address),
    start: () => client.open(request, async (address) => slot?.save({ id: randomUUID(), address })),
  };
  return resumeOrStart(slot, steps, notify);
}

/** Whether an export is of no more use after this failure. It outlasts a cancel, an outage and a wait that ran out. */
export function endsExport(error: unknown): error is HarvesterError {
  if (!(error instanceof HarvesterError) || error instanceof StoreError) return false;
  return !error.isTransient && error.code !== "AUTH_FAILED";
}

/** What tells one request's export from another's. Conditional headers change from poll to poll, and do not count. */
export function identityOf({ method, url, headers, body }: HttpRequest): string {
  const lasting = Object.entries(headers).filter(([name]) => !name.startsWith("if-"));
  return createHash("sha256")
    .update(JSON.stringify([method, url, lasting, body]))
    .digest("hex");
}
