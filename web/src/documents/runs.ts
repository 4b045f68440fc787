import { ApiError, call, path } from "../api/client.js";
import type { Accepted, Run } from "../api/types.js";

const POLL_MS = 500;

/** A change to a document is a run, and does not show until that has ended. */
export async function succeeded({ run_id }: Accepted): Promise<void> {
  for (;;) {
    const { state, finished_at, errors } = await call<Run>("GET", path`/runs/${run_id}`);
    if (state === "failed" || state === "cancelled")
      throw new ApiError(errors[0]?.message ?? `Its run was ${state}`, errors[0]?.hint ?? "");
    if (finished_at) return;
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}
