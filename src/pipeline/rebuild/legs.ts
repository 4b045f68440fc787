import type { WholeSpan } from "../../handlers/span.js";
import { digest } from "../../lib/digest.js";
import { HarvesterError } from "../../lib/problem.js";
import type { TakenOutBatch } from "../../lifecycle/removed.js";
import type { Leg } from "../../run/stream/read-span.js";

/**
 * The legs that lead past a stream's removed and expired files. A file is known only by the positions around it. Where
 * the one before it says nothing, all up to the one after it is left out, and the check for loss then sees what is missing.
 */
export function legsPast(batches: TakenOutBatch[], { endAt }: WholeSpan, positionName: string): Leg[] {
  if (!endAt) return [];
  let legs: Leg[] = [];
  for (const { reason, before, after } of batches) {
    if (after?.[positionName] === undefined) continue;
    const end = endAt(after[positionName]);
    if (!end) throw wouldRestore();
    // Retention takes all earlier files too.
    const start = reason === "removed" && before ? endAt(before[positionName]) : undefined;
    if (!start || digest(start) === digest(end)) legs = [];
    else if (digest(start) === digest(legs.at(-1)?.end ?? null)) legs.pop();
    else legs.push({ end: start });
    legs.push({ end, isLeftOut: true });
  }
  return legs;
}

function wouldRestore(): HarvesterError {
  return new HarvesterError(
    "REBUILD_WOULD_RESTORE",
    "Records of this pipeline were removed or have expired, and under this config a rebuild cannot tell which they are",
    "Nothing was changed. Keep the cursor, key or window that they were read by. Or purge the pipeline, and start it anew.",
  );
}
