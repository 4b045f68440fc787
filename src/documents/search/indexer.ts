import pMap from "p-map";
import { MIB } from "../../lib/limits.js";
import type { DocumentCounts } from "../../schema/documents/documents.js";
import type { ObjectStore } from "../../storage/stores/store.js";
import type { Catalog } from "../catalog/catalog.js";
import { type DocumentRecord, isSearchable, stateOf } from "../catalog/record.js";
import { textOfRecord } from "../catalog/texts.js";
import { entryOf } from "./index-entry.js";
import { type IndexChange, MAX_ENTRY_BYTES, type SearchIndex } from "./search-index.js";

interface IndexParts {
  catalog: Catalog;
  index: SearchIndex;
  store: ObjectStore;
}

const BULK_BYTES = 2 * MIB;
/** The server indexes each bulk on one thread. */
const BULKS_AT_ONCE = 2;

/** Writes these records to the search index, and returns each with its resulting state. */
export async function indexRecords(
  records: DocumentRecord[],
  { index, store }: IndexParts,
  only?: string,
): Promise<DocumentRecord[]> {
  const refusals = new Map<string, string>();
  async function* bulks(): AsyncGenerator<IndexChange[]> {
    let bulk: IndexChange[] = [];
    let bytes = 0;
    for (const record of records) {
      const json = isSearchable(record)
        ? JSON.stringify(entryOf(record, await textOfRecord(store, record)))
        : undefined;
      const size = Buffer.byteLength(json ?? "");
      if (size > MAX_ENTRY_BYTES) {
        refusals.set(record._id, `its text is above ${MAX_ENTRY_BYTES / MIB} MiB`);
        continue;
      }
      if (bulk.length > 0 && bytes + size > BULK_BYTES) {
        yield bulk;
        bulk = [];
        bytes = 0;
      }
      bulk.push({ id: record._id, revision: record.revision, json });
      bytes += size;
    }
    if (bulk.length > 0) yield bulk;
  }
  async function send(bulk: IndexChange[]): Promise<void> {
    for (const [id, why] of await index.write(bulk, only)) refusals.set(id, why);
  }
  await pMap(bulks(), send, { concurrency: BULKS_AT_ONCE });
  return records.map((record) => {
    const refusal = refusals.get(record._id);
    const reason =
      refusal === undefined ? record.reason : { code: "INDEX_REFUSED", message: `the index refuses it: ${refusal}` };
    const file_state = record.file_state === "DELETED" ? "DELETED" : stateOf(reason);
    return { ...record, file_state, reason };
  });
}

export function outcomeOf({ file_state, reason }: DocumentRecord): keyof DocumentCounts {
  return file_state === "DELETED" ? "deleted" : file_state === "FAILED" ? "failed" : reason ? "skipped" : "searchable";
}

/** Writes every searchable record into an index, and returns how many that were. Those that it refuses are listed. */
export async function fillIndex(
  parts: IndexParts,
  only?: string,
): Promise<{ indexed: number; refused: DocumentRecord[] }> {
  const result = { indexed: 0, refused: [] as DocumentRecord[] };
  for await (const records of parts.catalog.find(
    { file_state: { $ne: "DELETED" }, reason: { $exists: false }, metadata: { $exists: true } },
    true,
  )) {
    for (const { document, metadata, ...record } of await indexRecords(records, parts, only)) {
      if (record.file_state === "SAVED") result.indexed++;
      else result.refused.push(record);
    }
  }
  return result;
}
