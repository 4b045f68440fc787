import { newSealKey } from "../lib/seal.js";
import { StoreError } from "../lib/problem.js";
import type { Session } from "../run/session.js";
import type { ErasureList } from "../schema/stored/erasures.js";
import { Erasures } from "../steps/erased/erasures.js";
import { Keyring, type Sealed } from "../storage/keyring.js";
import { getRecord, putRecord } from "../storage/records.js";
import type { ObjectStore } from "../storage/stores/store.js";
import type { LentErasures } from "./orders.js";

/**
 * Stages a pipeline's list of erased values under a one-time key, which goes with the orders. The list holds the
 * pipeline's own key, so no executor gets the store's data key.
 */
export async function lendErasures({ store, writer }: Session, { list }: Erasures): Promise<LentErasures> {
  const lent = { staged: writer.newStagingKey(), oneTimeKey: newSealKey() };
  await putRecord(store, lent.staged, Keyring.ofKey(lent.oneTimeKey).encrypt(list));
  return lent;
}

export async function borrowErasures(store: ObjectStore, { staged, oneTimeKey }: LentErasures): Promise<Erasures> {
  const sealed = await getRecord<Sealed>(store, staged);
  const list = sealed && Keyring.ofKey(oneTimeKey).tryDecrypt<Required<ErasureList>>(sealed);
  if (!list) throw new StoreError("RUN_DISPLACED", "The run of this task has ended", "Run the pipeline again.");
  return new Erasures(list, Keyring.ofKey(list.key));
}
