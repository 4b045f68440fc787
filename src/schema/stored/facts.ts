/**
 * What a pipeline's life has established, apart from its files. A commit sets a fact by naming it in `facts`, and drops
 * it with `null`. Every checkpoint holds them all, so each must stay small.
 */
export interface Facts {
  /** When the pipeline was paused. */
  paused_at?: string;
}

export type FactChanges = { [Name in keyof Facts]?: Facts[Name] | null };

export function withChanges(facts: Facts, changes: FactChanges = {}): Facts {
  const given = Object.entries(changes).filter(([, value]) => value !== undefined);
  const merged = Object.entries({ ...facts, ...Object.fromEntries(given) });
  return Object.fromEntries(merged.filter(([, value]) => value !== null));
}
