import type { Act } from "../work.js";

/** Only flags the document for indexing. The index follows MongoDB, and only the pipeline's run writes to either. */
export const index: Act<"index"> = (_, work) => {
  work.isIndexed = true;
};
