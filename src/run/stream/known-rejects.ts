import type { Block } from "../../formats/read-context.js";
import { digest } from "../../lib/digest.js";
import { rejectFiles, rejectsIn } from "../../outputs/read-stored.js";
import type { Steps } from "../../steps/apply-steps.js";
import type { CommitLog } from "../../storage/log/commit-log.js";

/**
 * A back-fill's request by cursor also brings the range that was read. A broken record has no cursor to tell it by, so it is skipped
 * if it is an open reject already.
 */
export async function skippingOpenRejects(steps: Steps, log: CommitLog): Promise<Steps> {
  const known = new Set<string>();
  for await (const rejects of rejectsIn(log.store, await rejectFiles(log)))
    for (const { raw } of rejects) known.add(digest(raw));
  async function* skipping(blocks: AsyncIterable<Block>): AsyncGenerator<Block> {
    for await (const block of blocks) {
      const rejects = block.rejects.filter(({ raw }) => !known.has(digest(raw)));
      yield { ...block, rejects, skipped: (block.skipped ?? 0) + block.rejects.length - rejects.length };
    }
  }
  return known.size === 0 ? steps : (blocks, readContext) => steps(skipping(blocks), readContext);
}
