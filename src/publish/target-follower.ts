import type { Backoff } from "../lib/backoff.js";
import { unlessCancelled } from "../lib/clock.js";
import { Follower } from "../lib/follower.js";
import { HarvesterError, messageOf, type Problem, StoreError } from "../lib/problem.js";
import { plural } from "../lib/words.js";
import { OriginalReader } from "../outputs/original-reader.js";
import { recordsIn } from "../schema/stored/counts.js";
import { savePosition, type TargetPosition } from "../storage/log/target-positions.js";
import type { EventPublisher } from "./event-publisher.js";
import { deliveriesOf, inSequence } from "./in-sequence.js";
import { type AddedFile, recordsOf, type StoredRecord } from "./log-records.js";
import type { RunContext } from "./run-context.js";

const BACKOFF: Backoff = { firstMs: 500, maxMs: 30_000 };
/** Attempts at the end of a run. There are two, because the first may only find that an idle connection has died. */
const LAST_TRIES = 2;
const REJECTS_KEPT = 20;
/** An idle target's position is saved once per this many log entries, which bounds how many are read again. */
const IDLE_ENTRIES = 100;

/**
 * Sends the log's records to one target, tracking that target's position. Runs in the background and never blocks the
 * run.
 */
export class TargetFollower extends Follower {
  private toldOfRefusal = false;

  constructor(
    private readonly id: string,
    private readonly publisher: EventPublisher,
    /** The target's position as last saved. */
    public position: TargetPosition,
    private readonly run: RunContext,
    private readonly onSaved: () => Promise<void>,
  ) {
    super({ backoff: BACKOFF, signal: run.signal });
    this.wake();
  }

  /** Resolves once the target has caught up, or the final attempts have failed. */
  async finish(): Promise<void> {
    await this.drain((attempts) => attempts < LAST_TRIES && !this.run.signal.aborted);
    await unlessCancelled(this.run.signal, this.publisher.close()).catch(() => undefined);
    const backlog = this.run.writer.state.lifetime.written - this.position.passed;
    const why = this.failure ? `: ${messageOf(this.failure)}` : "";
    if (backlog > 0)
      this.run.notify({
        code: "PUBLISH_DELAYED",
        message: `${this.publisher.name} has yet to get ${plural(backlog, "event")}${why}. The pipeline's next run sends them.`,
      });
  }

  protected async catchUp(): Promise<void> {
    const { writer } = this.run;
    const start = this.position;
    const reader = new OriginalReader(writer.log);
    for (let entry = start.entry; entry <= writer.published; entry++) {
      const offset = entry === start.entry ? start.offset : 0;
      // Most polls bring nothing, and their entries need not be read.
      if (this.position.passed === writer.state.lifetime.written) {
        const isDue = writer.published - this.position.entry >= IDLE_ENTRIES || this.position.failure !== undefined;
        return isDue ? this.save({ entry: writer.published + 1, offset: 0 }) : undefined;
      }
      const deliveries = deliveriesOf(await writer.log.entry(entry));
      const total = recordsIn(deliveries.flat());
      let before = 0;
      for (const files of deliveries) {
        if (offset < before + recordsIn(files))
          await this.deliver(files, reader, Math.max(0, offset - before), (done) =>
            before + done === total ? { entry: entry + 1, offset: 0 } : { entry, offset: before + done },
          );
        before += recordsIn(files);
      }
    }
  }

  /** Sends one file, or several that are merged. */
  private async deliver(
    files: AddedFile[],
    reader: OriginalReader,
    skipped: number,
    placeAfter: (done: number) => Pick<TargetPosition, "entry" | "offset">,
  ): Promise<void> {
    const { signal } = this.run;
    const isMerged = files.length > 1;
    const records: AsyncIterable<(StoredRecord & { sequence?: number })[]> | undefined = isMerged
      ? inSequence(files, (file) => this.open(file, reader), skipped > 0 ? this.position.sequence : undefined)
      : await this.open(files[0]!, reader, skipped);
    // Erased records count as passed: in one file by the gaps in its numbers, and in merged ones at the end.
    let done = skipped;
    for await (const some of records ?? []) {
      signal.throwIfAborted();
      const problems = await unlessCancelled(signal, this.publisher.send(some));
      const { passed, sent, rejected, last_rejected } = this.position;
      const { number, sequence } = some.at(-1)!;
      const reached = isMerged ? done + some.length : number;
      await this.save({
        ...placeAfter(reached),
        sequence,
        passed: passed + reached - done,
        sent: sent + some.length - problems.length,
        rejected: rejected + problems.length,
        last_rejected: [...last_rejected, ...problems].slice(-REJECTS_KEPT),
      });
      done = reached;
      problems.forEach((problem) => this.report(problem));
    }
    const total = recordsIn(files);
    if (done < total) await this.save({ ...placeAfter(total), passed: this.position.passed + total - done });
  }

  private async open(file: AddedFile, reader: OriginalReader, skipped = 0): ReturnType<typeof recordsOf> {
    const { writer, notify, erasures } = this.run;
    const records = await recordsOf(writer.log, file, { reader, skipped, erasures });
    if (!records)
      notify({
        code: "EVENTS_REPLACED",
        message: `${file.key} was removed before ${this.publisher.name} got it, or replaced while that was not in the config, so its events are not sent.`,
      });
    return records;
  }

  private async save(changes: Partial<TargetPosition>): Promise<void> {
    const unmasked = { ...this.position, failure: undefined, ...changes };
    const position = this.run.erasures?.maskPosition(unmasked) ?? unmasked;
    await savePosition(this.run.store, this.id, position);
    this.position = position;
    await this.onSaved();
  }

  protected override async onFailure(error: unknown): Promise<void> {
    if (this.failuresInARow === 1) this.toldOfRefusal = false;
    await this.save({ failures: this.position.failures + 1, failure: messageOf(error) }).catch(() => undefined);
    if (this.toldOfRefusal || !isRefusal(error)) return;
    this.toldOfRefusal = true;
    this.report({
      code: error.code,
      message: `${this.publisher.name}: ${error.message}`,
      hint: `${error.hint} Its events are kept.`,
      source: this.publisher.name,
    });
  }

  private report(problem: Problem): void {
    this.run.batch.addLater(problem);
    this.run.onError?.(problem);
  }
}

/** Whether an error needs an operator. Client library errors, store errors and replaced files are just retried. */
function isRefusal(error: unknown): error is HarvesterError {
  return error instanceof HarvesterError && !(error instanceof StoreError) && error.code !== "UPLOAD_CHANGED";
}
