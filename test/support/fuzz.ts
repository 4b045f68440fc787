import fc from "fast-check";

/** `SEED` chooses other cases, and `RUNS` multiplies them. */
export function check(property, numRuns = 300) {
  return fc.assert(property, {
    seed: Number(process.env.SEED ?? 2026),
    numRuns: numRuns * Number(process.env.RUNS ?? 1),
  });
}
