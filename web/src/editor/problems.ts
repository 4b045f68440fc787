import { isPipelineId } from "../../../src/schema/config/pipeline-id.js";
import { ApiError, call, exists, path } from "../api/client.js";
import type { Problem } from "../api/types.js";
import { readConfig } from "./config-text.js";

/** `fixedId` is that under which the pipeline is stored already. */
export async function problemsIn(text: string, fixedId?: string, signal?: AbortSignal): Promise<Problem[]> {
  const id = readConfig(text)?.id;
  const atId = (message: string, hint: string): Problem[] => [
    { code: "CONFIG_INVALID", path: "id", message: `id ${message}`, hint },
  ];
  if (fixedId && id && id !== fixedId) return atId("cannot be changed", `Set it back to ${fixedId}.`);
  try {
    await call("POST", "/validate", text, signal);
  } catch (error) {
    if (error instanceof ApiError && error.status === 403)
      return atId("is not one that your account may use", error.hint);
    if (error instanceof ApiError && error.problems.length > 0) return error.problems;
    throw error;
  }
  // Storing would replace that pipeline's config, or add to its data.
  const isTaken = !fixedId && isPipelineId(id) && (await exists(path`/pipelines/${id}`));
  return isTaken ? atId("is taken by another pipeline", "Choose another name.") : [];
}
