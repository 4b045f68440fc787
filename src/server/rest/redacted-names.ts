import type { Static } from "@sinclair/typebox";
import { nameRedactorOf, type Redact, shownAgain } from "../../documents/redaction/names.js";
import { earlierRedactions, pipelineNameRedactor } from "../../documents/redaction/pipeline-names.js";
import { redactedRemark } from "../../documents/sync/upload-names.js";
import { UsageError } from "../../lib/problem.js";
import { quote } from "../../lib/words.js";
import type { Run } from "../../schema/rest/pipelines.js";
import type { Call } from "./route.js";

// The store and the log hold uploads' true names. Routes that list them redact the names as they reply.

/** Undefined unless the pipeline redacts, or ever has. */
export async function uploadNameRedactor({ store, pipelines }: Call, id: string): Promise<Redact | undefined> {
  return pipelineNameRedactor(store, id, (await pipelines.get(id))?.config);
}

/** Redacts receipts that were written before the pipeline began to redact. Later runs redact their own receipts. */
export async function receiptRedactor(
  call: Call,
  id: string,
): Promise<(run: Static<typeof Run>) => Static<typeof Run>> {
  const plans = await earlierRedactions(call.store, id);
  if (plans.length === 0) return (run) => run;
  return (run) => {
    const redact = nameRedactorOf(plans, {});
    return {
      ...run,
      files: run.files.map((file) => ({
        ...file,
        key: shownAgain(file.key, redact),
        replaces: file.replaces?.map((key) => shownAgain(key, redact)),
      })),
      notices: run.notices.map((notice) => redactedRemark(notice, id, redact)),
      errors: run.errors.map((error) => redactedRemark(error, id, redact)),
    };
  };
}

/** Encrypts the page's `next` cursor, which contains an unredacted name. */
export function withSealedNext<T extends { next?: string }>({ keyring }: Call, page: T): T {
  return { ...page, next: page.next && keyring.encrypt({ place: page.next }).sealed };
}

/**
 * Decrypts a page cursor. A forged cursor is refused, since the reply would show how unredacted names sort against it.
 */
export function openedPlace({ keyring }: Call, after: string | undefined): string | undefined {
  if (after === undefined) return undefined;
  const place = keyring.tryDecrypt<{ place?: string }>({ sealed: after })?.place;
  if (place !== undefined) return place;
  throw new UsageError("USAGE", `${quote(after)} is not a place in the list`, "Give the `next` of the page before.");
}
