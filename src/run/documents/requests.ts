import { digest } from "../../schema/digest.js";
import { noCounts } from "../../schema/receipt.js";
import { storedFilesOf } from "../../schema/log.js";
import { keys } from "../../storage/keys.js";
import type { PipelineState } from "../../storage/pipeline-state.js";
import { getRecord, putRecord } from "../../storage/records.js";
import type { ObjectStore } from "../../storage/store.js";
import type { Session } from "../session.js";

/** What another process asks of whichever run holds the pipeline. */
export type Request =
  /** The commit names the version, so a later upload under the same name is safe. */
  | { type: "delete"; name: string; commit: number }
  /** With no name, every document that has failed or is incomplete. */
  | { type: "retry"; name?: string }
  /** Every document that has gone through another version of the workflow. */
  | { type: "reprocess" }
  /** The records in MongoDB follow this store from now on. */
  | { type: "adopt" };

/** Undefined unless the log holds a file of this name, and with `sha256` this very content. */
export function deleteRequestFor({ sources }: PipelineState, name: string, sha256?: string): Request | undefined {
  const file = sources.get(name)?.files[0];
  return file && file.sha256 === (sha256 ?? file.sha256) ? { type: "delete", name, commit: file.commit } : undefined;
}

export async function leaveRequest(store: ObjectStore, id: string, request: Request): Promise<string> {
  const key = `${keys.requests(id)}${digest(request)}.json`;
  await putRecord(store, key, request);
  return key;
}

export async function requestsFor(store: ObjectStore, id: string): Promise<Map<string, Request>> {
  const requests = new Map<string, Request>();
  for (const { key } of await store.list(keys.requests(id))) {
    const request = await getRecord<Request>(store, key);
    if (request) requests.set(key, request);
  }
  return requests;
}

/** The commit removes the original. It keeps the upload's version, so that no run harvests that again. */
export async function commitDelete(
  { writer, batch }: Session,
  { name, commit }: Request & { type: "delete" },
): Promise<void> {
  const earlier = writer.state.sources.get(name);
  if (earlier?.files[0]?.commit !== commit) return;
  const { version, config, kept_at } = earlier;
  const source = { name, version, config, kept_at, files: [], rejects: [], deleted: true as const };
  const replaces = storedFilesOf(earlier).map(({ key }) => key);
  await batch.add({ change: { source, files: [], rejects: [], replaces, counts: noCounts() } });
  await batch.commit();
}

/** Removes the uploads of deleted documents. Their versions are then forgotten, since the same bytes may be uploaded anew. */
export async function removeDeletedUploads({ writer, batch, store }: Session, id: string): Promise<void> {
  for (const source of [...writer.state.sources.values()]) {
    if (!source.deleted || source.version === "") continue;
    const key = keys.uploads(id) + source.name;
    const isThere = (await store.stat(key))?.version === source.version;
    await writer.checkOwner();
    if (isThere) await store.remove(key);
    await batch.add({
      change: { source: { ...source, version: "" }, files: [], rejects: [], replaces: [], counts: noCounts() },
    });
  }
  await batch.commit();
}
