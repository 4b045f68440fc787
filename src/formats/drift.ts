import { quoteAll } from "../lib/words.js";
import type { InferredColumn } from "../schema/stored/inferred-schema.js";
import type { Notify } from "./read-context.js";

/** Normalizes a name, so that spellings that differ only in case or spacing compare equal. */
export function foldName(name: string): string {
  return name.normalize("NFKC").trim().replace(/\s+/g, " ").toLowerCase();
}

/** Makes column names unique. An empty name becomes `column_<number>`, and a repeated one gets a numeric suffix. */
export function distinctNames(cells: readonly string[]): string[] {
  const typed = cells.map((cell) => cell.replace(/^\ufeff/, "").trim());
  const taken = new Set(typed);
  const counts = new Map<string, number>();
  return typed.map((name, index) => {
    const base = name || `column_${index + 1}`;
    let count = counts.get(base) ?? 0;
    let unique = count++ === 0 ? base : `${base}_${count}`;
    while (unique !== name && taken.has(unique)) unique = `${base}_${++count}`;
    counts.set(base, count);
    taken.add(unique);
    return unique;
  });
}

/** For each wanted name, the index of the same name, or else of the only one that differs by case or spacing. */
export function matchNames(wanted: readonly string[], names: readonly string[]): (number | undefined)[] {
  const exact = new Map(names.map((name, index) => [name, index]));
  const wantedExactly = new Set(wanted);
  const onlyIndex = (all: readonly string[], skip: { has(name: string): boolean }): Map<string, number | undefined> => {
    const folded = new Map<string, number | undefined>();
    all.forEach((name, index) => {
      if (!skip.has(name)) folded.set(foldName(name), folded.has(foldName(name)) ? undefined : index);
    });
    return folded;
  };
  const freeNames = onlyIndex(names, wantedExactly);
  const freeWanted = onlyIndex(wanted, exact);
  return wanted.map(
    (name) =>
      exact.get(name) ?? (freeWanted.get(foldName(name)) === undefined ? undefined : freeNames.get(foldName(name))),
  );
}

interface AlignedColumn {
  /** Its place in this file. */
  index: number;
  /** Its name as the pipeline first saw it. */
  name: string;
  known?: InferredColumn;
}

/** A file's columns under the names, and in the order, of the pipeline's earlier files. New ones come last. */
export function alignColumns(names: readonly string[], inferred: readonly InferredColumn[] = []): AlignedColumn[] {
  const indexes = matchNames(
    inferred.map(({ name }) => name),
    names,
  );
  const matched = new Set(indexes);
  return [
    ...inferred.flatMap((known, i) =>
      indexes[i] === undefined ? [] : [{ index: indexes[i], name: known.name, known }],
    ),
    ...names.flatMap((name, index) => (matched.has(index) ? [] : [{ index, name }])),
  ];
}

/** Reports new, missing and retyped columns, and returns the inferred schema's columns after this file. */
export function mergeColumns(
  found: InferredColumn[],
  inferred: InferredColumn[] | undefined,
  notify: Notify,
): InferredColumn[] {
  if (!inferred) return found;
  const unmatched = new Map(found.map((column) => [column.name, column]));
  const missing: string[] = [];
  const kept = inferred.map((known) => {
    const now = unmatched.get(known.name);
    unmatched.delete(known.name);
    if (!now) missing.push(known.name);
    for (const trait of ["type", "decimal", "date_order"] as const) {
      if (!now?.[trait] || !known[trait] || now[trait] === known[trait]) continue;
      const change = `its ${trait.replace("_", " ")} was "${known[trait]}" and is now "${now[trait]}"`;
      notify("DRIFT_RETYPED_COLUMN", `Column ${quoteAll([known.name])} differs from earlier files: ${change}.`);
    }
    if (!now) return known;
    const contested =
      known.contested ??
      (["decimal", "date_order"] as const).some((key) => now[key] && known[key] && now[key] !== known[key]);
    const { type = known.type, decimal = known.decimal, date_order = known.date_order, mixed = known.mixed } = now;
    return { name: known.name, type, mixed, ...(contested ? { contested } : { decimal, date_order }) };
  });
  if (unmatched.size > 0)
    notify("DRIFT_NEW_COLUMN", `Columns that earlier files lacked: ${quoteAll(unmatched.keys())}.`);
  if (missing.length > 0)
    notify("DRIFT_MISSING_COLUMN", `Columns of earlier files that this one lacks: ${quoteAll(missing)}.`);
  return [...kept, ...unmatched.values()];
}
