import pMap from "p-map";
import type { Receipt } from "../../schema/stored/receipt.js";
import { keys } from "../keys.js";
import { encodeRecord, getRecord, putRecord } from "../records.js";
import type { ObjectStore } from "../stores/store.js";

const BUNDLED_RECEIPTS = 50;
const END_OF_TIME = 9e15;

interface Bundle {
  receipts: Receipt[];
}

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

/** Receipts, the latest first, each with the name to pass as `after` for the next page. `recent` are known already. */
export async function history(
  store: ObjectStore,
  id: string,
  { after, limit, recent }: { after: string; limit: number; recent: Receipt[] },
): Promise<[place: string, receipt: Receipt][]> {
  const names = await store.names(keys.history(id), after, limit);
  const known = new Map(recent.map((receipt) => [historyName(receipt), receipt]));
  const firstUnknown = names.find((name) => !known.has(name));
  if (firstUnknown !== undefined) {
    // A bundle has the name of its earliest receipt, and an ending. So it sorts after each receipt that it holds.
    const bundles = await store.names(keys.receiptBundles(id), firstUnknown, Math.ceil(limit / BUNDLED_RECEIPTS) + 1);
    for (const bundle of bundles) {
      const { receipts = [] } = (await getRecord<Bundle>(store, keys.receiptBundles(id) + bundle)) ?? {};
      for (const receipt of receipts) known.set(historyName(receipt), receipt);
      if (bundle > names.at(-1)!) break;
    }
  }
  const read = async (name: string): Promise<[string, Receipt][]> => {
    // A receipt that is just expiring has only its name left.
    const receipt = known.get(name) ?? (await receiptOf(store, id, runIdIn(name)));
    return receipt ? [[name, receipt]] : [];
  };
  return (await pMap(names, read, { concurrency: 8 })).flat();
}

/** Stores copies of the receipts in full bundles, so that a page of history takes few requests. Returns the rest. */
export async function bundleReceipts(store: ObjectStore, id: string, receipts: Receipt[]): Promise<Receipt[]> {
  const rest = [...receipts];
  while (rest.length >= BUNDLED_RECEIPTS) {
    const bundle: Bundle = { receipts: rest.splice(0, BUNDLED_RECEIPTS) };
    const earliest = bundle.receipts.map(historyName).sort().at(-1)!;
    await putRecord(store, `${keys.receiptBundles(id)}${earliest}.json`, { format: 2, ...bundle });
  }
  return rest;
}

/** The history's names of up to `limit` receipts of runs that had finished by this time. */
export function receiptsUpTo(store: ObjectStore, id: string, time: number, limit: number): Promise<string[]> {
  return time < 0 ? Promise.resolve([]) : store.names(keys.history(id), String(END_OF_TIME - time), limit);
}

/** Removes the receipts with these names in the history, and the bundles that hold any of them or an older one. */
export async function removeReceipts(store: ObjectStore, id: string, names: string[]): Promise<void> {
  const bundles = await store.names(keys.receiptBundles(id), [...names].sort()[0]!, Infinity);
  await store.removeMany(bundles.map((name) => keys.receiptBundles(id) + name));
  // The history goes last, since it is how the others are found.
  await store.removeMany(names.map((name) => keys.receipt(id, runIdIn(name))));
  await store.removeMany(names.map((name) => keys.history(id) + name));
}

function runIdIn(historyName: string): string {
  return historyName.slice(historyName.indexOf("-") + 1);
}

function historyKey(receipt: Receipt): string {
  return keys.history(receipt.pipeline) + historyName(receipt);
}

/** Listings are in name order, so the name starts with an inverted timestamp to put the latest run first. */
export function historyName({ run_id, finished_at }: Receipt): string {
  return `${END_OF_TIME - Date.parse(finished_at)}-${run_id}`;
}
