import type { StoreSettings } from "../schema/settings/settings.js";

/** Runs one order on an executor. It knows no kind of order yet. */
export function runTask(
  _order: unknown,
  _executor: { store: StoreSettings; signal: AbortSignal; threads: number },
): Promise<unknown> {
  return Promise.reject(new Error("unknown order"));
}
