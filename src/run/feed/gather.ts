import { randomUUID } from "node:crypto";
import { Readable } from "node:stream";
import { type Block, type Reading, StartOver } from "../../formats/reading.js";
import type { Stretch } from "../../handlers/feed.js";
import { type Config, type Output, outputOf } from "../../schema/config.js";
import type { Learned } from "../../schema/learned.js";
import type { Pending, Staged, StagedPart } from "../../schema/log.js";
import { HarvesterError } from "../../schema/problem.js";
import type { Notice } from "../../schema/receipt.js";
import { UNIT_MS } from "../../schema/units.js";
import { encodeRecord } from "../../storage/records.js";
import { outputFingerprint } from "../fingerprint.js";
import { learnedUnder, newReading } from "../new-reading.js";
import { PLAIN_LINES, stageJoined, stageLines } from "../output.js";
import { RejectLimit } from "../reject-limit.js";
import type { Session } from "../session.js";
import { isStillStaged, RejectFile, storedReject } from "../staging.js";
import type { Steps } from "../steps/apply-steps.js";
import { storedRecords, withSha256 } from "../stored.js";
import type { StagedStretch } from "./change.js";

export interface FeedWork {
  config: Config;
  session: Session;
  steps: Steps;
}

/** What the runner keeps with a stretch's pending parts. */
interface Kept {
  handler: unknown;
  at: string;
  learned: Learned;
  notices: Notice[];
}

/** Older parts would pass stale records off as fresh ones. */
const RESUMED_WITHIN_MS = 12 * UNIT_MS.h;
/** A part ends after this many pages or this long. Both grow with the walk, which keeps the list of parts short. */
const PART = { pages: 20, ms: 1000, partsToDouble: 100 };

/** Reads a stretch to its end, going on from its pending parts if they still hold. */
export async function gather(
  stretch: Stretch,
  work: FeedWork,
  onStart: (gathering: Gathering) => void,
): Promise<Gathering> {
  for (let earlier = await usablePending(stretch, work); ; earlier = undefined) {
    const gathering = new Gathering(stretch, work, earlier);
    onStart(gathering);
    try {
      await gathering.run();
      return gathering;
    } catch (error) {
      if (!(error instanceof StartOver) || !earlier) throw error;
    }
  }
}

async function usablePending({ name }: Stretch, { config, session }: FeedWork): Promise<Pending | undefined> {
  const pending = session.writer.state.pending.get(name);
  if (pending?.basis !== outputFingerprint(config)) return undefined;
  if (session.clock.now().getTime() - Date.parse((pending.resume.bookmark as Kept).at) > RESUMED_WITHIN_MS)
    return undefined;
  return (await isStillStaged(session.store, pending)) ? pending : undefined;
}

/** One go through a stretch. Its parts are named in the log as they are staged, and joined into one file at the end. */
export class Gathering {
  readonly notices: Notice[];
  readonly reading: Reading;
  readonly limit: RejectLimit;
  private readonly output: Output;
  private readonly parts: StagedPart[];
  private readonly rejects: StagedPart[];
  private readonly blocks: AsyncIterator<Block>;
  private readonly scope = randomUUID();
  private isRead = false;

  constructor(
    private readonly stretch: Stretch,
    private readonly work: FeedWork,
    private readonly earlier?: Pending,
  ) {
    const { config, session, steps } = work;
    const kept = earlier?.resume.bookmark as Kept | undefined;
    this.notices = [...(kept?.notices ?? [])];
    const notify = (notice: Notice): void => void this.notices.push(notice);
    const learned = kept?.learned ?? learnedUnder(config, session.writer.state);
    this.reading = Object.assign(newReading(config, stretch.name, learned, notify, { tuning: session.tuning }), {
      unmatched: earlier?.unmatched,
      decoded: earlier?.read ?? 0,
    });
    this.output = outputOf(config);
    [this.parts, this.rejects] = [[...(earlier?.parts ?? [])], [...(earlier?.rejects ?? [])]];
    this.limit = new RejectLimit(config.max_rejects, earlier);
    const resumed = kept && { bookmark: kept.handler, memos: this.memos(earlier!.memos!) };
    this.blocks = steps(stretch.records(this.reading, resumed), this.reading)[Symbol.asyncIterator]();
  }

  async run(): Promise<void> {
    const { config, session } = this.work;
    try {
      for (let continues = this.earlier !== undefined; ; continues = true) {
        const { data, rejects } = await this.stagePart();
        if (data) this.parts.push(data);
        if (rejects) this.rejects.push(rejects);
        if (this.isRead) return;
        const { bookmark: handler, memo } = this.stretch.save!();
        const { learned, unmatched, decoded } = this.reading;
        const kept: Kept = { handler, at: session.clock.now().toISOString(), learned, notices: [...this.notices] };
        const pending: Pending = {
          source: this.stretch.name,
          basis: outputFingerprint(config),
          parts: data ? [data] : [],
          rejects: rejects ? [rejects] : [],
          read: decoded,
          memos: [await session.stage(Readable.from([encodeRecord(memo)]))],
          resume: { bookmark: kept, records: 0, rejects: 0, skipped: this.limit.skipped },
          unmatched,
          firstReject: this.limit.first,
        };
        await session.writer.keep(pending, continues);
      }
    } finally {
      await this.blocks.return?.();
    }
  }

  /** One file of records and one of rejects. With no records there is a file only if `evenEmpty`. */
  async join(evenEmpty: boolean): Promise<StagedStretch> {
    const { stage } = this.work.session;
    const { parts, rejects, output } = this;
    const read = (part: Staged): AsyncIterable<Buffer> => this.readStaged(part);
    async function* all(staged: Staged[]): AsyncGenerator<Buffer> {
      for (const part of staged) yield* read(part);
    }
    const files = parts.map((part) => ({ bytes: part.bytes, chunks: () => read(part) }));
    const joinsData = parts.length > 1 || (parts.length === 0 && evenEmpty);
    return {
      data: joinsData ? await stageJoined(stage, files, output) : parts[0],
      rejects: rejects.length > 1 ? await stageLines(stage, all(rejects), PLAIN_LINES) : rejects[0],
    };
  }

  private async stagePart(): Promise<StagedStretch> {
    const { stage } = this.work.session;
    const rejectFile = new RejectFile(stage);
    const lines = this.linesOfPart(rejectFile);
    try {
      // Most polls bring nothing, and need no file.
      const first = await lines.next();
      async function* whole(): AsyncGenerator<Buffer> {
        yield first.value as Buffer;
        yield* lines;
      }
      const data = first.done ? undefined : await stageLines(stage, whole(), this.output);
      return { data, rejects: await rejectFile.end() };
    } finally {
      await rejectFile.abandon();
    }
  }

  private async *linesOfPart(rejectFile: RejectFile): AsyncGenerator<Buffer> {
    const { limit, stretch, scope } = this;
    const { clock, signal, writer } = this.work.session;
    const growth = 1 + (writer.state.pending.get(stretch.name)?.memos?.length ?? 0) / PART.partsToDouble;
    const endsAt = clock.now().getTime() + PART.ms * growth;
    for (let pages = 0; ;) {
      const next = await this.blocks.next();
      if ((this.isRead = next.done === true)) return;
      const { lines, count, rejects, bookmark, skipped = 0 } = next.value;
      limit.skipped += skipped;
      await rejectFile.add(rejects.map((reject, i) => storedReject(stretch.name, limit.rejected + i, reject, scope)));
      limit.add(count, rejects);
      if (count > 0) yield lines;
      if (bookmark === true && (++pages >= PART.pages * growth || clock.now().getTime() >= endsAt || signal.aborted))
        return;
    }
  }

  private async *memos(staged: Staged[]): AsyncGenerator<object> {
    for (const part of staged)
      for await (const some of storedRecords<object>(part.staged, this.readStaged(part))) yield* some;
  }

  private readStaged(part: Staged): AsyncIterable<Buffer> {
    const hint = "Let nothing else touch staging/. The next run starts from the first page.";
    const damaged = (): Error => new HarvesterError("STAGING_DAMAGED", `${part.staged} was changed or removed`, hint);
    return withSha256(this.work.session.store.readStaged(part), part.sha256, damaged);
  }
}
