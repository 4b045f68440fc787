import { type Config, outputOf } from "../../schema/config.js";
import { type Change, plainFile, type StagedPart } from "../../schema/log.js";
import { keys } from "../../storage/keys.js";
import { countsOf, type UnstoredCounts } from "../counts.js";
import { extensionOf, harvestedFile } from "../output.js";

/** What a stretch of a feed has staged. Either file may be absent. */
export interface StagedStretch {
  data?: StagedPart;
  rejects?: StagedPart;
}

/** Adds a stretch's files to the feed, named by the number of the commit that they will be in. */
export function feedChange(
  config: Config,
  commit: number,
  name: string,
  staged: StagedStretch,
  unstored: UnstoredCounts,
): Change & { feed: "append" } {
  const output = outputOf(config);
  const files = staged.data ? [{ key: keys.feedFile(config.id, commit, extensionOf(output)), ...staged.data }] : [];
  const rejects = staged.rejects ? [{ key: keys.feedRejects(config.id, commit), ...staged.rejects }] : [];
  return {
    feed: "append",
    source: { name, files: files.map((file) => harvestedFile(file, commit, output)), rejects: rejects.map(plainFile) },
    files,
    rejects,
    replaces: [],
    counts: countsOf(files, rejects, unstored),
  };
}
