import type { Context } from "../clients/session/context.js";
import { handlerOf, type StreamHandler } from "../handlers/registry.js";
import { backfillUnsupported, type EarlierSpan } from "../handlers/span.js";
import { HarvesterError } from "../lib/problem.js";
import { plural } from "../lib/words.js";
import { checkBackfill, noteBackfill } from "../lifecycle/changes/check.js";
import type { OperationSpec } from "../lifecycle/operation.js";
import { withTargets } from "../publish/with-targets.js";
import type { Session } from "../run/session.js";
import { SideTrack } from "../run/side-track.js";
import { skippingOpenRejects } from "../run/stream/known-rejects.js";
import { SpanReader, spanContextOf } from "../run/stream/read-span.js";
import { openWidener } from "../run/widening/open.js";
import type { Config } from "../schema/config/config.js";
import type { OperationOf } from "../schema/lifecycle/operations.js";
import type { StreamProgress } from "../schema/stored/side-track.js";
import { withSteps } from "../steps/with-steps.js";
import type { CommitLog } from "../storage/log/commit-log.js";

export const backfill: OperationSpec<OperationOf<"backfill">> = {
  async dryRun({ from }, context) {
    await checkBackfill(context.config!, context.log, context);
    const span = await spanBefore(from, context.config!, context.log, context);
    const effect =
      typeof span === "string"
        ? nothingBefore(span)
        : `It reads ${span.description}, and adds those records. The live position stays.`;
    return { files: 0, records: 0, rejects: 0, effects: [effect] };
  },
  async carryOut(operation, session, config) {
    await checkBackfill(config!, session.writer.log, session);
    await withTargets(config!, session, () => backfillSource(config!, session, operation));
    await noteBackfill(operation.from, config!, session);
  },
};

/** Reads what lies before the range that was read. One commit adds it and extends the range. */
export async function backfillSource(config: Config, session: Session, { from }: { from: string }): Promise<void> {
  const span = await spanBefore(from, config, session.writer.log, session);
  if (typeof span === "string") return session.notify({ code: "NOTHING_NEW", message: nothingBefore(span) });
  await openWidener(config, session);
  const feed = await streamHandlerOf(config).stream();
  await withSteps(config, session, (steps, httpSession) =>
    SideTrack.run<StreamProgress>(config, session, { type: "backfill", from }, async (track) => {
      const spanSteps = span.end?.cursor ? await skippingOpenRejects(steps, session.writer.log) : steps;
      const reader = new SpanReader(feed, { ...span, isBackfill: true }, track, {
        config,
        session,
        steps: spanSteps,
        httpSession,
      });
      await reader.readLeg(0, { end: span.end });
      const { range, counts } = reader.progress;
      const message = `Read ${span.description}, and added ${plural(counts.written, "record")}.`;
      await track.commit({
        changes: counts.read > 0 ? [reader.change("backfill")] : [],
        lessons: reader.inference(),
        facts: { range },
        notices: [{ code: "BACKFILLED", message }],
      });
    }),
  );
}

async function spanBefore(
  from: string,
  config: Config,
  log: CommitLog,
  context: Context,
): Promise<EarlierSpan | string> {
  const spans = await streamHandlerOf(config).spans();
  const spanContext = spanContextOf(config, log, context);
  if (spanContext.position !== undefined) return spans.before(from, spanContext);
  throw new HarvesterError(
    "NOTHING_READ_YET",
    `Pipeline ${config.id} has not read this source yet, so there is no range to extend`,
    "Put the earlier start into its config, and run it.",
  );
}

function streamHandlerOf(config: Config): StreamHandler {
  const handler = handlerOf(config);
  if ("stream" in handler) return handler;
  throw backfillUnsupported(
    "files have no order, and a run reads each one",
    "Add the older files, and run the pipeline.",
  );
}

function nothingBefore(reason: string): string {
  return `There is nothing to back-fill. ${reason}`;
}
