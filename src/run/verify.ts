import { Readable } from "node:stream";
import { finished } from "node:stream/promises";
import { digest } from "../schema/digest.js";
import { storedFilesOf } from "../schema/log.js";
import { codeOf, type Problem, toProblem } from "../schema/problem.js";
import { CommitLog, requireEntry } from "../storage/commit-log.js";
import { feedFiles } from "../storage/feed-files.js";
import { keys } from "../storage/keys.js";
import { applyEntry, emptyState, toCheckpoint } from "../storage/pipeline-state.js";
import type { ObjectStore } from "../storage/store.js";
import { recordsIn } from "./counts.js";
import { checkedBytes, publishedState } from "./stored.js";

interface Verification {
  commits: number;
  files: number;
  records: number;
  problems: Problem[];
}

/** Replays the whole log, and checks the checkpoint and every stored file against it. */
export async function verify(store: ObjectStore, id: string): Promise<Verification> {
  const state = await publishedState(store, id);
  const problems: Problem[] = [];
  const replayed = emptyState();
  let commits = 0;
  while (replayed.head < state.head) {
    const entry = await requireEntry(store, id, replayed.head + 1);
    if (entry.type === "commit") commits++;
    applyEntry(replayed, entry);
  }
  if (digest(toCheckpoint(replayed)) !== digest(toCheckpoint(state))) {
    const message = `${keys.checkpoint(id)} does not match the log`;
    problems.push({ code: "CHECKPOINT_DIFFERS", message, hint: "Delete it. The next run writes a new one." });
  }

  const sources = [...replayed.sources.values(), { name: "", ...(await feedFiles(store, id, replayed)) }];
  const expected = new Map(sources.flatMap(storedFilesOf).map((file) => [file.key, file]));
  for (const file of [...expected.values(), ...(replayed.feed?.memory ? [replayed.feed.memory] : [])]) {
    await finished(Readable.from(checkedBytes(store, file)).resume()).catch((error: unknown) => {
      if (codeOf(error) !== "FILE_DIFFERS") throw error;
      problems.push(toProblem(error));
    });
  }
  for (const { key } of (
    await Promise.all([keys.harvest(id), keys.rejected(id), keys.originals(id)].map((prefix) => store.list(prefix)))
  ).flat()) {
    if (expected.has(key)) continue;
    problems.push({
      code: "FILE_UNKNOWN",
      message: `${key} is not in the log`,
      hint: "Move it out, or readers will take it for data.",
    });
  }
  if (problems.length > 0 && (await CommitLog.open(store, id)).state.lastCommit !== state.lastCommit) {
    const message = "A run committed during the check, which may explain the differences";
    problems.push({ code: "PIPELINE_BUSY", message, hint: "Verify again when it has finished." });
  }
  const files = sources.flatMap((source) => source.files);
  return { commits, files: files.length, records: recordsIn(files), problems };
}
