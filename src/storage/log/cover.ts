import type { LogEntry } from "../../schema/stored/log.js";
import type { Receipt } from "../../schema/stored/receipt.js";

/** Keeps a pipeline's erased values out of its log. Messages lose them, and state such as a cursor is encrypted. */
export interface Cover {
  entry<Entry extends LogEntry>(entry: Entry): Entry;
  receipt(receipt: Receipt): Receipt;
  seal<T>(state: T): T;
  unseal<T>(state: T): T;
}

/** For a pipeline that has erased nothing. */
export const NO_COVER: Cover = {
  entry: (entry) => entry,
  receipt: (receipt) => receipt,
  seal: (state) => state,
  unseal: (state) => state,
};
