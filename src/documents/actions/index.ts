import type { Act } from "../work.js";

/** The index follows MongoDB, and only the pipeline's run writes to either, so this only gives the word. */
export const index: Act<"index"> = (_, work) => {
  work.isIndexed = true;
};
