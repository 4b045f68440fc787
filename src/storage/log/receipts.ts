import pMap from "p-map";
import type { Receipt } from "../../schema/stored/receipt.js";
import { keys } from "../keys.js";
import { encodeRecord, getRecord } from "../records.js";
import type { ObjectStore } from "../stores/store.js";

export function receiptOf(store: ObjectStore, id: string, runId: string): Promise<Receipt | undefined> {
  return getRecord<Receipt>(store, keys.receipt(id, runId));
}

/** Stores a run's receipt and returns the stored one: if the run has a receipt already, that one wins. Idempotent. */
export async function fileReceipt(store: ObjectStore, receipt: Receipt): Promise<Receipt> {
  const { pipeline, run_id } = receipt;
  const isFirst = await store.create(keys.receipt(pipeline, run_id), encodeRecord(receipt));
  const filed = isFirst ? receipt : (await receiptOf(store, pipeline, run_id))!;
  await store.create(historyKey(filed), encodeRecord({}));
  return filed;
}

export async function isFiled(store: ObjectStore, receipt: Receipt): Promise<boolean> {
  return (await store.stat(historyKey(receipt))) !== undefined;
}

/** Receipts, the latest first, each with the name to pass as `after` for the next page. */
export async function history(
  store: ObjectStore,
  id: string,
  after: string,
  limit: number,
): Promise<[place: string, receipt: Receipt][]> {
  const read = async (name: string): Promise<[string, Receipt]> => [
    name,
    (await receiptOf(store, id, name.slice(name.indexOf("-") + 1)))!,
  ];
  return pMap(await store.names(keys.history(id), after, limit), read, { concurrency: 8 });
}

/** Listings are in name order, so the name starts with an inverted timestamp to put the latest run first. */
function historyKey({ pipeline, run_id, finished_at }: Receipt): string {
  return `${keys.history(pipeline)}${9e15 - Date.parse(finished_at)}-${run_id}`;
}
