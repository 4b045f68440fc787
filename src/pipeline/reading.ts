import { millisecondsOf } from "../lib/units.js";
import type { Config } from "../schema/config/config.js";
import { fileIdOf, type Reading } from "../schema/stored/health.js";

/** What the log is told of a run that harvests under this config. `only` is its one upload. */
export function readingOf({ freshness }: Pick<Config, "freshness">, only?: string): Reading {
  return {
    upload: only === undefined ? undefined : fileIdOf(only),
    freshness_ms: freshness === undefined ? undefined : millisecondsOf(freshness),
  };
}
