import type { Stage, StepWithPaths } from "./step.js";

/** The stage of a step that is given paths, and works on one record at a time. */
export function pathStage(step: StepWithPaths): Stage {
  const foundByCompiled = new Set<string>();
  return {
    takes: "normal",
    apply: (records) => records.map((record) => step.apply(record)),
    noteFound(paths) {
      for (const path of paths) foundByCompiled.add(path);
    },
    unmatched: () => step.unmatched().filter((path) => !foundByCompiled.has(path)),
    report({ unmatched, present }) {
      if (unmatched) step.report(unmatched, present);
    },
  };
}
