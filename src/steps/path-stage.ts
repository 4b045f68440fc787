import type { Stage, StepWithPaths } from "./step.js";

/** The stage of a step that is given paths, and works on one record at a time. */
export function pathStage(step: StepWithPaths): Stage {
  /** By the compiled form, or in another range of the file. */
  const foundElsewhere = new Set<string>();
  const unmatched = (): string[] => step.unmatched().filter((path) => !foundElsewhere.has(path));
  return {
    takes: "normal",
    apply: (records) => records.map((record) => step.apply(record)),
    noteFound(paths) {
      for (const path of paths) foundElsewhere.add(path);
    },
    unmatched,
    saveFindings: unmatched,
    mergeFindings(missing: string[]) {
      for (const path of unmatched()) if (!missing.includes(path)) foundElsewhere.add(path);
    },
    report({ unmatched, present }) {
      if (unmatched) step.report(unmatched, present);
    },
  };
}
