import pMap from "p-map";
import type { FactChanges } from "../../schema/stored/facts.js";
import type { CommitContent, LogEntry } from "../../schema/stored/log.js";
import { keys } from "../keys.js";
import { putRecord } from "../records.js";
import { type CommitLog, requireEntry } from "./commit-log.js";
import { dropDerived } from "./derived.js";
import { loadSources } from "./stored-files.js";
import type { Writer } from "./writer.js";

// Takes text out of the log. An entry is overwritten by a copy with less in it, and never deleted, since a free slot
// would let a paused writer commit. Call `scrubEntries` and then `endScrub`. Both may be repeated after a crash.

const REQUESTS_AT_ONCE = 16;

/**
 * Overwrites each entry up to number `last` with what `lessen` makes of it, unless that is the same. `lessen` must keep
 * the entry's `type`, `run_id` and `at`, and whatever the state needs from it.
 */
export async function scrubEntries(
  { store, id, state }: CommitLog,
  lessen: (entry: LogEntry, number: number) => LogEntry,
  last = state.head,
): Promise<void> {
  async function scrub(number: number): Promise<void> {
    const entry = await requireEntry(store, id, number);
    const before = JSON.stringify(entry);
    const copy = lessen(entry, number);
    if (JSON.stringify(copy) !== before) await putRecord(store, keys.entry(id, number), { format: 2, ...copy });
  }
  const numbers = Array.from({ length: last }, (_, i) => i + 1);
  await pMap(numbers, scrub, { concurrency: REQUESTS_AT_ONCE });
}

/**
 * Builds the writer's state anew from the scrubbed log, and removes the checkpoint, pages and bundles. Then it commits
 * `facts`, with a mark that makes every reader give up what it has from before. No change may be waiting for a commit.
 */
export async function endScrub(
  writer: Writer,
  facts: FactChanges = {},
  more: Partial<CommitContent> = {},
): Promise<void> {
  const { log } = writer;
  await log.reload();
  const mark = log.state.head + 1;
  await dropDerived(log.store, log.id, mark);
  await writer.commit({ changes: [], notices: [], errors: [], ...more, facts: { ...facts, scrubbed: mark } });
  await loadSources(log);
}
