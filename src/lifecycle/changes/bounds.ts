import { CursorRules, isBefore } from "../../handlers/api/cursor.js";
import { codeOf } from "../../lib/problem.js";
import { millisecondsOf, startTimeOf } from "../../lib/units.js";
import type { Config } from "../../schema/config/config.js";
import type { ApiSource } from "../../schema/sources/api.js";
import type { StoredApiPosition } from "../../schema/stored/api.js";
import type { StoredScope } from "../../schema/stored/scope.js";
import type { StoredTablePosition } from "../../schema/stored/table.js";
import type { TopicPosition } from "../../schema/stored/topic.js";
import type { PipelineState } from "../../storage/log/pipeline-state.js";
import { START_KEYS } from "./config-keys.js";

type Bound = string | number | undefined;

/** Whether the source has been read up to somewhere. With `key`, only the part of the position that it bears on counts. */
export function hasPosition({ feed, sources }: PipelineState, kind: string, key = ""): boolean {
  const position = feed?.position[kind];
  if (position === undefined) return sources.size > 0;
  if (kind === "api") {
    const { cursor, highest, window_end, unfinished } = position as StoredApiPosition;
    if (key.startsWith("source.incremental.")) return Boolean(cursor ?? highest ?? unfinished);
    return Boolean(key === "source.window_start" ? window_end : (cursor ?? window_end ?? unfinished));
  }
  if (kind === "kafka") {
    const topics = Object.values(position as Record<string, TopicPosition>);
    return topics.some(({ offsets }) => Object.values(offsets).some((offset) => offset > 0));
  }
  if (kind !== "database") return true;
  const { floor, top } = position as StoredTablePosition;
  return Boolean(floor ?? top);
}

/** Whether start `a` lies before start `b`. Cursors that cannot be compared count as earlier. */
export function isEarlier(key: string, a: Bound, b: Bound, { source }: Config): boolean {
  const isBeginning = (bound: Bound): bound is undefined => bound === undefined || bound === "earliest";
  if (isBeginning(b)) return false;
  if (isBeginning(a)) return true;
  if (key !== "source.incremental.initial") return startTimeOf(String(a)) < startTimeOf(String(b));
  const rules = new CursorRules((source as ApiSource).incremental ?? { cursor_path: "" });
  try {
    return isBefore(rules.read(JSON.stringify(a)), rules.read(JSON.stringify(b)));
  } catch (error) {
    if (codeOf(error) === "CURSOR_INVALID") return true;
    throw error;
  }
}

export function isLonger(a: Bound, b: Bound): boolean {
  const lengthOf = (bound: Bound = 0): number => (typeof bound === "number" ? bound : millisecondsOf(bound));
  return lengthOf(a) > lengthOf(b);
}

/** A later start changes nothing that was read, so the baseline keeps the earlier one, to which the config may return. */
export function withEarliestStarts(
  scope: StoredScope,
  earlier: StoredScope,
  config: Config,
  state: PipelineState,
): StoredScope {
  if (earlier.kind !== scope.kind) return scope;
  const bounds = { ...scope.bounds };
  for (const key of START_KEYS) {
    const stored = earlier.bounds[key];
    if (!hasStart(earlier, key) || !hasStart(scope, key) || !hasPosition(state, scope.kind, key)) continue;
    if (isEarlier(key, bounds[key], stored, config)) continue;
    if (stored === undefined) delete bounds[key];
    else bounds[key] = stored;
  }
  return { ...scope, bounds };
}

/** The baseline once a back-fill has read from `from` on. */
export function reachingBackTo(from: string, scope: StoredScope, config: Config): StoredScope {
  const bounds = { ...scope.bounds };
  for (const key of START_KEYS)
    if (hasStart(scope, key) && isEarlier(key, from, bounds[key], config)) bounds[key] = from;
  return { ...scope, bounds };
}

/** Whether the start applies. `initial` does so even if it is not set. */
export function hasStart({ reads }: StoredScope, key: string): boolean {
  return (key === "source.incremental.initial" ? "source.incremental.cursor_path" : key) in reads;
}
