import { keys } from "../keys.js";
import type { ObjectStore } from "../stores/store.js";

/**
 * Removes the checkpoint, the bundles, and the pages that were written before log entry `before`. All can be made again
 * from the log. The checkpoint goes last, since an outdated one is what tells a reader to call this.
 */
export async function dropDerived(store: ObjectStore, id: string, before: number): Promise<void> {
  const isOld = (key: string): boolean => Number.parseInt(key.slice(keys.pages(id).length), 10) < before;
  const pages = (await store.list(keys.pages(id))).filter(({ key }) => isOld(key));
  const bundles = await store.list(keys.receiptBundles(id));
  await store.removeMany([...pages, ...bundles].map(({ key }) => key));
  await store.remove(keys.checkpoint(id));
}
