import { LF } from "../../formats/ascii.js";
import { localInput } from "../../formats/local-input.js";
import { preview as previewBlocks } from "../../inspect/preview.js";
import type { Problem } from "../../lib/problem.js";
import { quote } from "../../lib/words.js";
import { uploadNameOf } from "../../run/upload.js";
import { describePosition } from "../../schema/stored/reject.js";
import { contextOf, requireConfig, requireFile, withStore } from "../inputs.js";
import { emit, EXIT, warn, warnProblem } from "../terminal.js";

const REJECTS_SHOWN = 20;

export async function preview(
  configFile: string,
  sample: string | undefined,
  { limit }: { limit: number },
): Promise<void> {
  const config = await requireConfig(configFile);
  const input =
    sample === undefined ? undefined : { ...(await localInput(await requireFile(sample))), name: uploadNameOf(sample) };
  let left = limit || Infinity;
  let rejected = 0;
  let failed = false;
  const onError = (problem: Problem): void => {
    failed = true;
    warnProblem(problem);
  };

  await withStore(async (store, settings) => {
    const options = { ...contextOf(store, settings), input, limit, onError };
    for await (const { lines, count, rejects, source } of previewBlocks(config, options)) {
      // Stop only after fetching the next block, so that a small file also emits its end-of-file notices.
      if (left === 0) break;
      let end = count <= left ? lines.length : 0;
      for (let shown = 0; count > left && shown < left; shown++) end = lines.indexOf(LF, end) + 1;
      await emit(Buffer.from(lines.subarray(0, end)));
      left -= Math.min(left, count);
      for (const { position, reason, raw } of rejects) {
        if (limit === 0 || rejected < REJECTS_SHOWN)
          warn(`rejected ${source} ${describePosition(position)}: ${reason}: ${quote(raw)}`);
        rejected++;
      }
    }
  });
  process.exitCode = failed ? EXIT.failed : rejected > 0 ? EXIT.partial : EXIT.completed;
}
