import type { Change, CommitContent } from "../../schema/stored/log.js";
import { withCommit } from "../../storage/keys.js";
import type { PipelineState } from "../../storage/log/pipeline-state.js";

/**
 * Makes `content` fit for the next commit, though a widening's commits have come between since it was put together:
 * its new files get that commit's number, and the stored files that it lists are named as they are now.
 */
export function renumber(content: CommitContent, state: PipelineState): void {
  const commit = state.head + 1;
  content.changes = content.changes.map((change) => {
    if (change.originals) return change;
    return change.feed ? renumberedBatch(change, commit) : renumberedSource(change, commit, state);
  });
  const { advance } = content;
  if (advance?.memory) content.advance = { ...advance, memory: rekeyed(advance.memory, commit) };
}

function rekeyed<File extends { key: string }>(file: File, commit: number): File {
  return { ...file, key: withCommit(file.key, commit) };
}

function renumberedBatch(change: Change & { feed: string }, commit: number): Change {
  const { source, files, rejects } = change;
  return {
    ...change,
    source: {
      ...source,
      files: source.files.map((file) => ({ ...rekeyed(file, commit), commit })),
      rejects: source.rejects.map((file) => rekeyed(file, commit)),
    },
    files: files.map((file) => rekeyed(file, commit)),
    rejects: rejects.map((file) => rekeyed(file, commit)),
  };
}

function renumberedSource(change: Change & { feed?: undefined }, commit: number, state: PipelineState): Change {
  const { source } = change;
  const added = new Set(change.files.map(({ key }) => key));
  const stored = new Map(state.sources.get(source.name)?.files.map((file) => [file.key, file]));
  const files = source.files.map((file) =>
    added.has(file.key) ? { ...file, commit } : (stored.get(file.key) ?? file),
  );
  return { ...change, source: { ...source, files } };
}
