import { recordPreview } from "../../documents/audit/previews.js";
import { leadingLines } from "../../formats/ascii.js";
import type { Block } from "../../formats/read-context.js";
import { preview as previewBlocks } from "../../inspect/preview.js";
import type { Problem } from "../../lib/problem.js";
import { quote } from "../../lib/words.js";
import { describePosition } from "../../schema/stored/reject.js";
import { commandActor } from "../audited.js";
import { contextOf, requireConfig, withStore } from "../inputs.js";
import { requireSample } from "../sample-files.js";
import { emit, EXIT, warn, warnProblem } from "../terminal.js";

const REJECTS_SHOWN = 20;

export async function preview(
  configFile: string,
  sample: string | undefined,
  { limit }: { limit: number },
): Promise<void> {
  const config = await requireConfig(configFile);
  const given = sample === undefined ? {} : await requireSample(sample);
  let left = limit || Infinity;
  let rejected = 0;
  let failed = false;
  const onError = (problem: Problem): void => {
    failed = true;
    warnProblem(problem);
  };

  async function onBlock({ lines, count, rejects }: Block, source: string): Promise<void> {
    const end = count <= left ? lines.length : leadingLines(lines, (records) => records <= left).end;
    await emit(Buffer.from(lines.subarray(0, end)));
    left -= Math.min(left, count);
    for (const { position, reason, raw } of rejects) {
      if (limit === 0 || rejected < REJECTS_SHOWN)
        warn(`rejected ${source} ${describePosition(position)}: ${reason}: ${quote(raw)}`);
      rejected++;
    }
  }

  await withStore(async (store, settings) => {
    if (sample === undefined) await recordPreview(store, commandActor(), config);
    await previewBlocks(config, {
      ...contextOf(store, settings),
      ...given,
      limit,
      onError,
      onBlock,
      hasEnough: () => left === 0,
    });
  });
  process.exitCode = failed ? EXIT.failed : rejected > 0 ? EXIT.partial : EXIT.completed;
}
