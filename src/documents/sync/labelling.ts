import { changedLabels, type LabelChange } from "../../schema/documents/labels.js";
import { keys } from "../../storage/keys.js";
import type { SourceIndex } from "../../storage/log/source-index.js";
import type { ObjectStore } from "../../storage/stores/store.js";
import { type FileLabels, LabelStore } from "../catalog/label-store.js";
import { withTrueRemovals } from "../redaction/labels.js";
import { nameRedactorOf } from "../redaction/names.js";
import { earlierRedactions } from "../redaction/pipeline-names.js";

// What uploads, edits and deletes do to the labels in the store. Any process may; `LabelFollower` then updates MongoDB.

/** A pipeline, with its source files as its log lists them. */
export interface PipelineFiles {
  store: ObjectStore;
  pipeline: string;
  sources: SourceIndex;
}

/** A file that is being uploaded. */
export interface Arrival {
  name: string;
  modified?: FileLabels["modified"];
}

/** Whether the name stands for a stored file, or for an upload that a run will store. If not, its labels are stale. */
export async function isNameInUse({ store, pipeline, sources }: PipelineFiles, name: string): Promise<boolean> {
  const source = sources.get(name);
  if (source?.files.length) return true;
  const upload = await store.stat(keys.uploads(pipeline) + name);
  // The upload of an expired file stays, and is not stored again.
  return upload !== undefined && upload.version !== source?.version;
}

/**
 * Adds labels to files that are new or are replaced. Call it before they are stored, so that no crash leaves a file
 * without its labels. A run drops the labels of files that never came, so a caller that does not hold the pipeline
 * calls it afterwards too.
 */
export async function labelUploads(files: PipelineFiles, arrivals: Arrival[], change: LabelChange = {}): Promise<void> {
  const times = new Map(arrivals.map(({ name, modified }) => [name, modified]));
  await new LabelStore(files.store, files.pipeline).update([...times.keys()], async (name, current) => {
    const kept = current && (await isNameInUse(files, name)) ? current : undefined;
    return relabelled(kept, change, times.get(name));
  });
}

/**
 * Labels an upload that is stored only if its name is free. Call it before the attempt, and again if that succeeded.
 * Of several callers with one name, the labels of the one whose upload is stored remain.
 */
export async function labelNewUpload(
  files: PipelineFiles,
  { name, modified }: Arrival,
  change: LabelChange | undefined,
  isStored: boolean,
): Promise<void> {
  const labels = relabelled(undefined, change ?? {}, modified);
  await new LabelStore(files.store, files.pipeline).update(
    [name],
    async (_, current) => (!isStored && (await isNameInUse(files, name)) ? current : labels),
    { isFence: isStored && labels !== undefined },
  );
}

/** A redacted tag or field is removed by its true value, or by the one that is shown. */
export async function editLabels(
  store: ObjectStore,
  pipeline: string,
  name: string,
  change: LabelChange,
): Promise<void> {
  const redact = nameRedactorOf(await earlierRedactions(store, pipeline), "unread");
  await new LabelStore(store, pipeline).update([name], (_, current) =>
    relabelled(current, withTrueRemovals(change, current ?? {}, redact)),
  );
}

/** Drops the labels of files that are deleted. Where a new upload has taken the name, they are that upload's. */
export async function dropLabels(
  store: ObjectStore,
  pipeline: string,
  names: string[],
  guard?: () => Promise<void>,
): Promise<void> {
  const isUploaded = (name: string): Promise<unknown> => store.stat(keys.uploads(pipeline) + name);
  await new LabelStore(store, pipeline).update(
    names,
    async (name, current) => (current && (await isUploaded(name)) ? current : undefined),
    { guard },
  );
}

/** An entry that has become empty stays, which tells the follower to empty the record too. */
function relabelled(
  current: FileLabels | undefined,
  change: LabelChange,
  modified = current?.modified,
): FileLabels | undefined {
  const labels = changedLabels(current ?? {}, change);
  return (current ?? labels.tags ?? labels.user_fields ?? modified) ? { ...labels, modified } : undefined;
}
