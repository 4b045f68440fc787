import { handlerOf } from "../handlers/registry.js";
import { plural } from "../lib/words.js";
import type { OperationSpec } from "../lifecycle/operation.js";
import { withTargets } from "../publish/with-targets.js";
import type { Session } from "../run/session.js";
import { openWidener } from "../run/widening/open.js";
import type { Config } from "../schema/config/config.js";
import type { OperationOf } from "../schema/lifecycle/operations.js";
import { totalsOf } from "../storage/log/pipeline-state.js";
import { outlookOfFiles, rebuildFiles } from "./rebuild/files.js";
import { outlookOfStream, rebuildStream } from "./rebuild/stream.js";
import { REBUILT, type RebuildOptions, wouldLose } from "./rebuild/swap.js";

export const rebuild: OperationSpec<OperationOf<"rebuild">> = {
  async dryRun(options, context) {
    const config = context.config!;
    const handler = handlerOf(config);
    const { description, loss } = await ("stream" in handler
      ? outlookOfStream(handler, config, context.log, context, options)
      : outlookOfFiles(handler.files, config, context.log, context, options));
    if (loss && !options.allow_loss) throw wouldLose(loss);
    const { files, records, rejects } = totalsOf(context.log.state);
    const stored = `${plural(files, "data file")} with ${plural(records, "record")}, and ${plural(rejects, "open reject")}`;
    const effects = [`It reads the source anew: ${description}.`, `Once that is complete, it replaces ${stored}.`];
    if (loss) effects.push(`Records are lost, since ${loss}.`);
    else if (options.allow_loss) effects.push("Records that the source no longer has are lost.");
    else effects.push("If the source turns out to have fewer records, nothing is changed.");
    if (config.publish?.length) effects.push("The targets get all the new records.");
    return { files, records, rejects, effects };
  },
  carryOut: (options, session, config) => withTargets(config!, session, () => rebuildSource(config!, session, options)),
};

/** Reads the source anew, and then replaces all output in one commit. Call it inside `withTargets`. */
export async function rebuildSource(config: Config, session: Session, options: RebuildOptions): Promise<void> {
  const { claim, tally } = session.writer.run;
  // The run of this rebuild was taken over after its commit.
  if (claim.operation === "rebuild" && tally.notices.some(({ code }) => code === REBUILT)) return;
  await openWidener(config, session);
  const handler = handlerOf(config);
  const operation = { type: "rebuild", from: options.from, allow_loss: options.allow_loss ?? false } as const;
  await ("stream" in handler
    ? rebuildStream(handler, config, session, operation)
    : rebuildFiles(handler.files, config, session, operation));
}
