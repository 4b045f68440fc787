import type { SpanEnd, WholeSpan } from "../../handlers/span.js";
import { digest } from "../../lib/digest.js";
import { HarvesterError } from "../../lib/problem.js";
import type { Reading, StreamBatch } from "../../lifecycle/removed.js";
import type { Leg } from "../../run/stream/read-span.js";

/** How a rebuild gets past a stream's removed and expired files. */
export interface Detour {
  legs: Leg[];
  /** Whether records that are still stored lie in a leg that is left out. */
  takesStored?: "surely" | "maybe";
}

/** The part of a stream that holds a reading's records. With no `start`, it reaches back to the beginning. */
interface Stretch {
  start?: SpanEnd;
  end: SpanEnd;
  /** Whether records lie at both its ends. */
  isTight?: boolean;
  /** Whether its records lay ahead of the clock, and so out of order. */
  isAhead?: boolean;
}

interface Placed extends Stretch {
  batch: StreamBatch;
  reading: Reading;
}

type Rank = (end: SpanEnd | undefined) => number;

/** Leaves out, for each file that was taken out, the smallest stretch that surely holds its records. */
export async function detourOf(batches: StreamBatch[], span: WholeSpan, positionName: string): Promise<Detour> {
  if (!span.endAt) return { legs: [] };
  const placed: Placed[] = [];
  for (const batch of batches) {
    for (const reading of batch.readings) {
      if (reading.after.position?.[positionName] === undefined) continue;
      const stretches = stretchesOf(reading, span, positionName);
      if (stretches.length === 0 && batch.reason) throw wouldRestore();
      placed.push(...stretches.map((stretch) => ({ ...stretch, batch, reading })));
    }
  }
  const taken = placed.filter(({ batch }) => batch.reason);
  if (taken.length === 0) return { legs: [] };

  const spanStart = span.scale!.endBefore(span.range);
  const ends = [spanStart, ...placed.flatMap(({ start, end }) => [start, end])].filter((end) => end !== undefined);
  const ranks = await span.scale!.ranks(ends);
  const rankByEnd = new Map<SpanEnd | undefined, number>(ends.map((end, index) => [end, ranks[index]!]));
  const rank: Rank = (end) => rankByEnd.get(end) ?? -Number.MAX_VALUE;

  const gaps = gapsOf(taken, rank).filter(({ end }) => rank(end) > rank(spanStart));
  const legs = gaps.flatMap(({ start, end }): Leg[] => [
    ...(rank(start) > rank(spanStart) ? [{ end: start }] : []),
    { end, isLeftOut: true },
  ]);
  return { legs, takesStored: overlapOf(placed, gaps, rank) };
}

/** Empty if the reading was by another cursor. */
function stretchesOf(reading: Reading, span: WholeSpan, name: string): Stretch[] {
  const usual = usualStretchOf(reading, span, name);
  if (!usual) return [];
  const position = reading.after.position![name];
  const ends = reading.by === "backfill" ? undefined : span.scale!.endsAhead?.(position);
  if (!ends) return [usual];
  const ahead = { start: ends[0], end: ends[1], isTight: true, isAhead: true };
  return reading.by === "run" && !span.scale!.endsAround!(position) ? [ahead] : [usual, ahead];
}

function usualStretchOf({ by, before, after }: Reading, span: WholeSpan, name: string): Stretch | undefined {
  const { endAt, scale } = span;
  const end = endAt!(after.position![name]);
  if (!end || !scale) return undefined;
  const rangeStart = after.range && scale.endBefore(after.range);
  if (by === "rebuild") return { start: rangeStart, end: scale.furthestEnd?.(after.position![name]) ?? end };
  if (by === "backfill") return { start: rangeStart, end: (before.range && scale.endBefore(before.range)) ?? end };

  const earlier = before.position?.[name];
  const start = earlier === undefined ? undefined : endAt!(earlier);
  const around = scale.endsAround?.(after.position![name]);
  // The first file has the records with no cursor too, which come with the first leg that accepts them.
  if (around) return { start: start ? around[0] : rangeStart, end: around[1], isTight: true };
  if (!start) return { start: rangeStart, end };
  const isTied = digest(start) === digest(end);
  return { start: (isTied ? scale.endBeforeTies?.(earlier) : start) ?? rangeStart, end };
}

/** The stretches to leave out, in order and apart from each other. */
function gapsOf(taken: Placed[], rank: Rank): Stretch[] {
  // Runs' files expire in the order of their records, so one gap holds them all.
  const isExpiredRun = ({ batch, reading, isAhead }: Placed): boolean =>
    batch.reason === "expired" && reading.by === "run" && !isAhead;
  const join = (one: Stretch, other: Stretch): Stretch => ({
    start: rank(other.start) < rank(one.start) ? other.start : one.start,
    end: rank(other.end) > rank(one.end) ? other.end : one.end,
  });
  const expired: Stretch[] = taken.filter(isExpiredRun);
  const stretches: Stretch[] = taken.filter((each) => !isExpiredRun(each));
  if (expired.length > 0) stretches.push(expired.reduce(join));
  const gaps: Stretch[] = [];
  for (const stretch of stretches.sort((a, b) => rank(a.start) - rank(b.start))) {
    const touchesLast = gaps.length > 0 && rank(stretch.start) <= rank(gaps.at(-1)!.end);
    gaps.push(touchesLast ? join(gaps.pop()!, stretch) : stretch);
  }
  return gaps;
}

function overlapOf(placed: Placed[], gaps: Stretch[], rank: Rank): Detour["takesStored"] {
  const lastTakenAt = placed.reduce((last, { batch }) => Math.max(last, batch.takenAt ?? 0), 0);
  let overlap: Detour["takesStored"];
  for (const { start, end, isTight, batch, reading } of placed) {
    // A later rebuild has left the same gaps.
    if (reading.by === "rebuild" && reading.commit > lastTakenAt) continue;
    const holdsRecords = batch.reason ? batch.hasOpenRejects : batch.records > 0;
    if (!holdsRecords) continue;
    for (const gap of gaps) {
      if (rank(end) <= rank(gap.start) || rank(start) >= rank(gap.end)) continue;
      const startsInside = rank(start) >= rank(gap.start);
      const endsInside = rank(end) <= rank(gap.end);
      const isOwnReading = batch.commit === reading.commit;
      if (isOwnReading && endsInside && (startsInside || isTight)) return "surely";
      overlap = "maybe";
    }
  }
  return overlap;
}

function wouldRestore(): HarvesterError {
  return new HarvesterError(
    "REBUILD_WOULD_RESTORE",
    "Records of this pipeline were removed or have expired, and under this config a rebuild cannot tell which they are",
    "Nothing was changed. Keep the cursor, key or window that they were read by. Or purge the pipeline, and start it anew.",
  );
}
