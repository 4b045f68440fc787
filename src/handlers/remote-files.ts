import { HttpError } from "../clients/http/message.js";
import type { Dataset } from "../formats/partitions.js";
import { readRecords } from "../formats/read.js";
import type { Input } from "../formats/read-context.js";
import { MIB } from "../lib/limits.js";
import { HarvesterError, StoreError, toProblem } from "../lib/problem.js";
import type { Failure, HandlerContext, PollEnd, SourceFile } from "./handler.js";
import { ticks } from "./polling.js";

// What the sources share whose files stay on someone else's server, and are read from there.

export type Item = SourceFile | Failure | PollEnd;

/** A file up to this size is fetched whole, and so has a content hash. A larger one is read in place. */
export const FETCHED_BYTES = 16 * MIB;

/** One version of a file on a server. */
export interface RemoteFile extends Pick<SourceFile, "version" | "modifiedAt" | "sha256" | "input"> {
  /** The bytes of this poll's files that come before it, and of all of them. */
  among?: { before: number; total: number };
}

/** A run's looks at a source. */
export class Polls {
  /** The version last tried, by file name. A failed file is not retried until it changes, or until the next run. */
  private readonly tried = new Map<string, string>();
  private readonly unharvested = new Set<string>();

  constructor(private readonly context: HandlerContext) {}

  /** Runs `poll` once, or at each interval. A poll that fails is then reported, and the next one follows. */
  async *run(
    source: { mode?: "once" | "polling"; interval?: string; end_date?: string },
    poll: () => AsyncIterable<Item, void>,
  ): AsyncGenerator<Item, void> {
    const { context } = this;
    if (source.mode !== "polling" || context.isReadOnly) return yield* poll();
    for await (const _tick of ticks(source, context, "the source was not read")) {
      try {
        yield* poll();
      } catch (error) {
        if (error instanceof StoreError || context.signal.aborted) throw error;
        yield { error: toProblem(error) };
        yield { isPollEnd: true };
      }
    }
  }

  isDue(name: string, version: string): boolean {
    if (this.context.isHarvested(name, version)) return false;
    this.unharvested.add(name);
    return this.tried.get(name) !== version;
  }

  /** A file that has gone back to its stored version no longer counts as failed, so it is not among `present`. */
  end(): PollEnd {
    const present = [...this.unharvested];
    this.unharvested.clear();
    return { isPollEnd: true, present };
  }

  /** Yields the file. Returns false if an outage cut its reading short; the next poll then goes on with it. */
  *offer({ among, ...file }: RemoteFile, dataset?: Dataset): Generator<SourceFile, boolean> {
    const { tried } = this;
    const { name, size } = file.input;
    const { before, total } = among ?? { before: 0, total: size };
    const { signal } = this.context;
    let readError: unknown;
    function failure(error: unknown): unknown {
      const isOutage = error instanceof HarvesterError && error.isTransient;
      // An HTTP server that refuses a range has given this version before, and may do so again.
      if (isOutage || error instanceof HttpError) tried.delete(name);
      readError = isOutage ? new HarvesterError("READ_INTERRUPTED", error.message, error.hint) : error;
      return readError;
    }
    let at = 0;
    const input: Input = {
      name,
      size,
      async *bytes(start = 0, end = size) {
        at = start;
        try {
          for await (const chunk of file.input.bytes(start, Math.min(end, size))) {
            signal.throwIfAborted();
            at += chunk.length;
            yield chunk;
          }
        } catch (error) {
          throw failure(error);
        }
      },
    };
    tried.set(name, file.version);
    yield {
      ...file,
      name,
      input,
      readError: () => readError,
      whereabouts: { kept_at: name },
      sha256: () => file.sha256().catch((error: unknown) => Promise.reject(failure(error) as Error)),
      records: (readContext) => readRecords(input, readContext, dataset),
      progress: () => ({ bytes_done: before + at, bytes_total: total }),
    };
    return tried.has(name);
  }
}
