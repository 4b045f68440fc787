import { type Block, type Reading, StartOver } from "../formats/reading.js";
import { type Config, outputOf } from "../schema/config.js";
import type { Pending } from "../schema/log.js";
import { type PartOptions, PartWriter, type StagedParts } from "./part-writer.js";
import type { Session } from "./session.js";
import { isStillStaged, storedReject } from "./staging.js";
import type { Steps } from "./steps/apply-steps.js";

/** What every source of a run is put through. */
export interface Engine {
  config: Config;
  session: Session;
  steps: Steps;
}

/** A file, or a batch of a stream. */
export interface ResumableSource extends Pick<PartOptions, "endOfPart" | "signal" | "onRecords"> {
  name: string;
  /** A digest of all that its parts depend on. Pending parts with another are not used. */
  basis: string;
  /** Keeps the ids of rejects apart where one name stands for many batches. */
  rejectScope?: string;
  canResume(pending: Pending): boolean;
  /** Starts to read at a bookmark, or at the start. Only the last reading's notices and lessons count. */
  open(bookmark: unknown, resumed?: Pending): { reading: Reading; blocks: AsyncIterable<Block> };
  /** What a source that keeps its own place adds to the pending entry of a part. */
  save?(pending: Pending): Promise<Partial<Pending>>;
}

/**
 * Takes a source through the steps into staged parts, and names each part but the last in the log. It goes on from the
 * parts that an earlier run left, and starts over when the reader takes its blocks back.
 */
export async function stageSource(
  source: ResumableSource,
  { config, session, steps }: Engine,
): Promise<{ writer: PartWriter; reading: Reading }> {
  const { name, basis } = source;
  const options: PartOptions = {
    signal: source.signal,
    endOfPart: source.endOfPart?.bind(source),
    onRecords: source.onRecords?.bind(source),
    stage: session.stage,
    output: outputOf(config),
    maxRejects: config.max_rejects,
    toStored: (reject, index) => storedReject(name, index, reject, source.rejectScope),
  };
  let resumed = await usablePending(source, session);
  let bookmark = resumed?.resume.bookmark;
  for (;;) {
    const { reading, blocks } = source.open(bookmark, resumed);
    reading.unmatched = resumed?.unmatched;
    const writer = new PartWriter(steps(blocks, reading), options, { bookmark, resumed });
    let continues = resumed !== undefined;
    const keep = async (staged: StagedParts): Promise<void> => {
      const pending: Pending = {
        source: name,
        basis,
        ...staged,
        read: writer.covered,
        resume: writer.resumePoint,
        unmatched: reading.unmatched,
        firstReject: writer.limit.first,
      };
      await session.writer.keep({ ...pending, ...(await source.save?.(pending)) }, continues);
      continues = true;
    };
    try {
      await writer.write(keep);
      return { writer, reading };
    } catch (error) {
      source.onRecords?.(-writer.limit.written);
      if (!(error instanceof StartOver) || !(resumed || reading.mayStartOver)) throw error;
      resumed = undefined;
      bookmark = error.bookmark;
    }
  }
}

async function usablePending(source: ResumableSource, { writer, store }: Session): Promise<Pending | undefined> {
  const pending = writer.state.pending.get(source.name);
  if (pending?.basis !== source.basis || !source.canResume(pending)) return undefined;
  return (await isStillStaged(store, pending)) ? pending : undefined;
}
