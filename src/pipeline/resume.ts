import type { OperationSpec } from "../lifecycle/operation.js";
import { resume } from "../lifecycle/pause.js";
import type { OperationOf } from "../schema/lifecycle/operations.js";
import { specOf } from "../schema/sources/registry.js";
import { PUSHED } from "../storage/keys.js";
import { runInSession } from "./run-pipeline.js";

/** Resumes, and harvests the uploads that came meanwhile. A push is left to its own job, which has been waiting. */
export const resumeAndHarvest: OperationSpec<OperationOf<"resume">> = {
  ...resume,
  async carryOut(operation, session, config) {
    await resume.carryOut(operation, session, config);
    if (config && specOf(config.source).takesUploads)
      await runInSession(config, session, { isLeftOut: (name) => name.startsWith(PUSHED) });
  },
};
