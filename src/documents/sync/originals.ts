import { headOf } from "../../formats/content.js";
import { MIB } from "../../lib/limits.js";
import { checkedBytes } from "../../outputs/read-stored.js";
import type { Session } from "../../run/session.js";
import { requireEntry } from "../../storage/log/commit-log.js";
import { fullHdfsPath } from "../../storage/stores/hdfs-originals.js";
import { unreadRecord } from "../catalog/record.js";
import type { Original } from "./follower.js";
import { documentIdOf } from "./sources.js";

/** The files that the log holds now. */
export function originalsOf(pipeline: string, { store, writer, settings }: Session): Original[] {
  const times = new Map<number, Promise<Date>>();
  function timeOf(commit: number): Promise<Date> {
    if (!times.has(commit))
      times.set(
        commit,
        requireEntry(store, pipeline, commit).then(({ at }) => new Date(at)),
      );
    return times.get(commit)!;
  }
  return [...writer.state.sources.values()].flatMap((source): Original[] => {
    const id = documentIdOf(pipeline, source);
    if (id === undefined) return [];
    const { name, modified_at } = source;
    const file = source.files[0]!;
    const { originals } = settings.store;
    const describe: Original["describe"] = async () => {
      const harvested_at = await timeOf(file.commit);
      const attrs = {
        size: file.bytes,
        sha256: file.sha256,
        modified_at: modified_at ? new Date(modified_at) : harvested_at,
        harvested_at,
        location: file.key,
        hdfs_path: originals && fullHdfsPath(originals, file.key),
      };
      // Revisions start at the current time, so that they exceed the revisions of a catalog that was lost.
      return unreadRecord({ _id: id, pipeline, file_name: name, revision: Date.now() }, attrs);
    };
    const read: Original["read"] = async (maxBytes) =>
      (await headOf(checkedBytes(store, file), file.bytes > maxBytes ? Math.min(MIB, maxBytes) : Infinity)).bytes;
    return [{ id, name, size: file.bytes, describe, read }];
  });
}
