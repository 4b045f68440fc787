import { RecordError } from "../formats/read-context.js";
import type { Stage, TreeStep } from "./step.js";

/** The stage of a step that is given paths, and works on one parsed record at a time. */
export function treeStage(step: TreeStep): Stage {
  const foundByCompiled = new Set<string>();
  return {
    takes: "trees",
    apply: (records) => records.map((record) => (record instanceof RecordError ? record : step.apply(record))),
    noteFound(paths) {
      for (const path of paths) foundByCompiled.add(path);
    },
    unmatched: () => step.unmatched().filter((path) => !foundByCompiled.has(path)),
    report({ unmatched, present }) {
      if (unmatched) step.report(unmatched, present);
    },
  };
}
