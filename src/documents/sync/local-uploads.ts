import { stat } from "node:fs/promises";
import pMap from "p-map";
import { sha256Of } from "../../formats/content.js";
import { localInput } from "../../formats/local-input.js";
import type { Session } from "../../run/session.js";
import type { LocalFile } from "../../run/upload.js";
import { checkedChange, type LabelChange } from "../../schema/documents/labels.js";
import { recordAct } from "../audit/record.js";
import { type Arrival, labelUploads } from "./labelling.js";

/** Stores what goes with local files that a run is about to upload: their audit entries, labels and own times. */
export async function beforeLocalUploads(
  { store, writer, signal, actor }: Session,
  files: LocalFile[],
  labels?: LabelChange,
): Promise<void> {
  if (files.length === 0) return;
  if (labels) checkedChange(labels);
  const pipeline = writer.log.id;
  const { sources } = writer.state;
  const arrivals = await pMap(files, arrivalOf, { concurrency: 4, signal });
  await writer.checkOwner();
  const acts = { upload: [] as Arrival[], replace: [] as Arrival[], tag: [] as Arrival[] };
  for (const arrival of arrivals) {
    const stored = sources.get(arrival.name)?.files[0];
    if (!stored) acts.upload.push(arrival);
    else if (stored.sha256 !== arrival.modified.sha256) acts.replace.push(arrival);
    else if (labels) acts.tag.push(arrival);
  }
  for (const action of ["upload", "replace", "tag"] as const)
    await recordAct(store, actor, { action, pipeline, documents: acts[action], run_id: writer.run.claim.run_id });
  await labelUploads({ store, pipeline, sources }, arrivals, labels);
}

async function arrivalOf({ name, path }: LocalFile): Promise<Required<Arrival>> {
  const sha256 = await sha256Of((await localInput(path)).bytes());
  return { name, modified: { sha256, at: (await stat(path)).mtime.toISOString() } };
}
