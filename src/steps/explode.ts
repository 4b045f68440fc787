import { LF } from "../formats/ascii.js";
import { Exploder } from "../formats/json/exploder.js";
import type { Notify } from "../formats/read-context.js";
import { hasIndex } from "../lib/path.js";
import { explodePathsOf, readOptionsOf } from "../schema/config/config.js";
import type { ExplodeSetup, PathFindings } from "./compiled/explode.js";
import type { ExplodeStage, Step } from "./step.js";

/** Applies `explode`. */
export const explodeStep: Step = (config) => {
  const paths = explodePathsOf(config);
  if (paths.length === 0) return undefined;
  const setup: ExplodeSetup = { kind: "explode", paths, takesSingleValues: readOptionsOf(config).format === "xml" };
  return { setup: undefined, open: ({ notify }) => new ReferenceExplode(setup, notify) };
};

class ReferenceExplode extends Exploder implements ExplodeStage {
  readonly takes = "parent";
  readonly isCompiled: boolean;

  constructor(
    readonly setup: ExplodeSetup,
    notify: Notify,
  ) {
    super(setup.paths, setup.takesSingleValues, notify);
    this.isCompiled = !setup.paths.some(hasIndex);
  }

  saveFindings(): Exploder["paths"] {
    return this.paths;
  }

  mergeFindings(paths: Exploder["paths"]): void {
    for (const [i, path] of this.paths.entries()) {
      path.isFound ||= paths[i]!.isFound;
      path.miss ??= paths[i]!.miss;
    }
  }

  /** A parent that has missed a path is walked again, for the hint. */
  noteFindings(findings: PathFindings[], parents: Buffer): void {
    for (const [i, path] of this.paths.entries()) {
      const { hasList, firstMiss } = findings[i]!;
      path.isFound ||= hasList;
      if (path.isFound || path.miss || firstMiss === undefined || firstMiss >= parents.length) continue;
      this.explode(parents.subarray(firstMiss, parents.indexOf(LF, firstMiss)));
    }
  }
}
