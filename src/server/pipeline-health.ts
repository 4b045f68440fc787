import type { Evidence } from "../inspect/health.js";
import { millisecondsOf } from "../lib/units.js";
import type { HealthSigns } from "../schema/stored/health.js";
import { noTotals } from "../storage/log/source-index.js";
import type { StoredPipeline } from "./pipelines.js";

/** A stored config's `freshness` counts at once, also before a run has put it into the log. */
export function signsUnder(
  stored: StoredPipeline | undefined,
  signs: HealthSigns = { source_failures: 0 },
): HealthSigns {
  if (!stored) return signs;
  const { freshness } = stored.config;
  return {
    ...signs,
    freshness_ms: freshness === undefined ? undefined : millisecondsOf(freshness),
    expected_since: signs.expected_since ?? stored.created_at,
  };
}

/** `summary` is undefined for a pipeline that has never run. */
export function evidenceOf(
  stored: StoredPipeline | undefined,
  summary: Evidence | undefined,
  unclaimed_failure: Evidence["unclaimed_failure"],
): Evidence {
  const signs = signsUnder(stored, summary?.signs);
  return { state: "new", totals: noTotals(), targets: [], ...summary, signs, unclaimed_failure };
}
