import { randomUUID } from "node:crypto";
import { digest } from "../../lib/digest.js";
import type { Actor, AuditAction } from "../../schema/documents/audit.js";
import { keys } from "../../storage/keys.js";
import { putRecord } from "../../storage/records.js";
import type { ObjectStore } from "../../storage/stores/store.js";
import { NameKey } from "./name-key.js";

/** What is about to be done. */
export interface Act {
  action: AuditAction;
  /** Absent only for a stored workflow, expression or tag, which belongs to all pipelines. */
  pipeline?: string;
  /**
   * Each gets an entry. Without this, one entry stands for the whole pipeline. Give the true name where it is at hand,
   * and else the shown one: names are stored encrypted, and are redacted when they are listed.
   */
  documents?: { id?: string; name?: string }[];
  /** The run that carries it out. For a job, draw the id first, and submit with `{ run_id, isNewId: true }`. */
  run_id?: string;
  /** A few words of Harvester's own, such as `redaction off`. They outlast a purge, so never put users' text here. */
  detail?: string;
  /** Acts with the same key, action, pipeline and document are repeats of one act, and are listed once. */
  repeatKey?: string;
}

export interface StoredEntry extends Actor, Pick<Act, "action" | "pipeline" | "run_id" | "detail"> {
  _id: string;
  time: string;
  document_id?: string;
  sealed_name?: string;
  name_digest?: string;
}

/** An object under `keys.auditInbox`. */
export interface EntryBatch {
  entries: StoredEntry[];
}

const ENTRIES_AN_OBJECT = 2000;

/**
 * Puts an act on record. Call it once the act is known to be allowed, and before it takes effect; if this throws, the
 * act must not happen. A crash can then leave an entry without its act, but never an act without its entry.
 *
 * It writes only to the store, so it works while MongoDB is away. Routes call it through `audit` in
 * `src/server/rest/audited.ts`, and commands through `audit` in `src/cli/audited.ts`.
 */
export async function recordAct(store: ObjectStore, actor: Actor, act: Act): Promise<void> {
  const { action, pipeline, documents = [{}], run_id, detail, repeatKey = randomUUID() } = act;
  const hasNames = pipeline !== undefined && documents.some(({ name }) => name !== undefined);
  const nameKey = hasNames ? await NameKey.findOrCreate(store, pipeline) : undefined;
  const time = new Date().toISOString();
  function entryOf({ id, name }: { id?: string; name?: string }): StoredEntry {
    const names =
      nameKey && name ? { sealed_name: nameKey.encrypt(name), name_digest: nameKey.digest(name) } : undefined;
    const _id = digest([repeatKey, action, pipeline, id, names?.name_digest]);
    return { _id, time, ...actor, action, pipeline, document_id: id, ...names, run_id, detail };
  }
  for (let first = 0; first < documents.length; first += ENTRIES_AN_OBJECT) {
    const batch: EntryBatch = { entries: documents.slice(first, first + ENTRIES_AN_OBJECT).map(entryOf) };
    await putRecord(store, `${keys.auditInbox}${Date.parse(time)}-${randomUUID()}.json`, batch);
  }
}
