import pRetry from "p-retry";
import { HarvesterError, messageOf, type Problem, UsageError } from "../lib/problem.js";
import { MOMENT, startTimeOf } from "../lib/units.js";
import { plural, quote, quoteAll } from "../lib/words.js";
import { hasMoved, OriginalReader } from "../outputs/original-reader.js";
import { publishedLog } from "../outputs/read-stored.js";
import type { Config } from "../schema/config/config.js";
import { nameOfTarget, type Target } from "../schema/config/publish.js";
import { LIST_LIMIT } from "../schema/stored/receipt.js";
import { loadErasures } from "../steps/erased/erasure-list.js";
import { maskRemark } from "../steps/erased/masking.js";
import { requireEntry } from "../storage/log/commit-log.js";
import { firstEntrySince } from "../storage/log/finished-jobs.js";
import type { ObjectStore } from "../storage/stores/store.js";
import { EventPublisher, type PublisherContext } from "./event-publisher.js";
import { deliveriesOf, inSequence } from "./in-sequence.js";
import { type AddedFile, recordsOf, type StoredRecord } from "./log-records.js";

export interface ReplayRequest {
  /** Records that were committed from this time on. */
  since: string;
  /** A target's type, or its type and name. Default: all. */
  target?: string;
}

interface Replayed {
  target: string;
  sent: number;
  rejected: number;
  errors: Problem[];
}

const TRIES = 3;

export function targetsFor({ id, publish = [] }: Config, { since, target }: ReplayRequest): Target[] {
  if (!MOMENT.test(since) || Number.isNaN(startTimeOf(since)))
    throw new UsageError("USAGE", `${quote(since)} is not a time`, "Write 2027-01-31, or 2027-01-31T18:00:00Z.");
  const chosen = publish.filter((one) => [undefined, one.type, nameOfTarget(one)].includes(target));
  if (chosen.length > 0) return chosen;
  const hint = publish.length > 0 ? `It has: ${quoteAll(publish.map(nameOfTarget))}.` : 'Add "publish" to its config.';
  throw new UsageError("USAGE", `The pipeline ${id} has no such target`, hint);
}

/** Sends stored records again with their original event ids. Only reads the store, and moves no target's position. */
export async function replay(
  config: Config,
  request: ReplayRequest,
  context: PublisherContext & { store: ObjectStore },
): Promise<Replayed[]> {
  const { id } = config;
  const { store, signal, notify } = context;
  const targets = targetsFor(config, request);
  const log = await publishedLog(store, id);
  const { state } = log;
  const fact = state.facts.erasures;
  const erasures = fact && (await loadErasures(log, fact, context.settings));
  const last = state.lastCommit;
  const first = await firstEntrySince(log, startTimeOf(request.since), last);
  const publishers = await Promise.all(targets.map((target) => EventPublisher.open(target, id, context)));
  const replaced = new Set<string>();

  /** Goes on in another file if a run compacts this one meanwhile. */
  async function* recordsLeftIn(file: AddedFile, reader: OriginalReader): AsyncGenerator<StoredRecord[]> {
    for (let skipped = 0; ;) {
      const since = state.lastCommit;
      try {
        const records = await recordsOf(log, file, { reader, skipped, erasures });
        if (!records) replaced.add(`${file.commit} ${file.key}`);
        for await (const some of records ?? []) {
          skipped = some.at(-1)!.number;
          yield some;
        }
        return;
      } catch (error) {
        if (!(await hasMoved(log, error, since))) throw error;
      }
    }
  }

  async function replayTo(publisher: EventPublisher): Promise<Replayed> {
    const result: Replayed = { target: publisher.name, sent: 0, rejected: 0, errors: [] };
    const reader = new OriginalReader(log);
    const open = (file: AddedFile): AsyncIterable<StoredRecord[]> => recordsLeftIn(file, reader);
    try {
      for (let entry = first; entry <= last; entry++) {
        for (const files of deliveriesOf(await requireEntry(store, id, entry))) {
          for await (const some of files.length > 1 ? inSequence(files, open) : open(files[0]!)) {
            const problems = await pRetry(() => publisher.send(some), { signal, retries: TRIES - 1, minTimeout: 250 });
            result.sent += some.length - problems.length;
            result.rejected += problems.length;
            result.errors.push(...problems.slice(0, LIST_LIMIT - result.errors.length));
          }
        }
      }
    } catch (error) {
      signal.throwIfAborted();
      const { code, hint } =
        error instanceof HarvesterError ? error : { code: "TARGET_UNAVAILABLE", hint: "Replay again when it is back." };
      result.errors.unshift({ code, message: `${publisher.name}: ${messageOf(error)}`, hint, source: publisher.name });
    } finally {
      await publisher.close();
    }
    return erasures ? { ...result, errors: result.errors.map((error) => maskRemark(error, erasures.values)) } : result;
  }
  const results = await Promise.all(publishers.map(replayTo));
  if (replaced.size > 0)
    notify({
      code: "EVENTS_REPLACED",
      message: `${plural(replaced.size, "file")} of that time had been replaced or removed, and only what is stored now is sent.`,
    });
  return results;
}

export function describeReplayed({ target, sent, rejected }: Replayed): string {
  return `${target}: ${plural(sent, "event")} sent, ${rejected} rejected`;
}

export function stateOfReplay(results: Replayed[]): "completed" | "partial" | "failed" {
  if (results.every(({ errors }) => errors.length === 0)) return "completed";
  return results.some(({ sent }) => sent > 0) ? "partial" : "failed";
}
