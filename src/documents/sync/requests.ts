import { digest } from "../../lib/digest.js";
import type { Session } from "../../run/session.js";
import { takeFromSource } from "../../run/taking-out.js";
import { type KnownUpload, removeUpload } from "../../run/upload.js";
import { keys } from "../../storage/keys.js";
import type { SourceIndex } from "../../storage/log/source-index.js";
import { getRecord, putRecord } from "../../storage/records.js";
import type { ObjectStore } from "../../storage/stores/store.js";

/** What another process asks of whichever run holds the pipeline. */
export type Request =
  /** `commit` identifies the version to delete, so a later upload under the same name is safe. */
  | { type: "delete"; name: string; commit: number; upload: KnownUpload }
  /**
   * Retries one document, by `id`, or by `name` in requests that earlier versions stored. With neither, retries all
   * failed or incomplete documents.
   */
  | { type: "retry"; id?: string; name?: string }
  /** Every document that has gone through another version of the workflow. */
  | { type: "reprocess" }
  /** The records in MongoDB follow this store from now on. */
  | { type: "adopt" };

/** Undefined unless the log holds a file with this unredacted name. */
export function deleteRequestFor(sources: SourceIndex, name: string): Request | undefined {
  const source = sources.get(name);
  const file = source?.files[0];
  if (!file) return undefined;
  const upload = { version: source.version, sha256: file.sha256 };
  return { type: "delete", name, commit: file.commit, upload };
}

/**
 * Stores a request. A delete also removes the upload at once, since later that upload could not be told from a new one
 * with the same bytes.
 */
export async function leaveRequest(store: ObjectStore, id: string, request: Request): Promise<string> {
  if (request.type === "delete") await removeUpload(store, keys.uploads(id) + request.name, request.upload);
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

/**
 * Commits a delete, which removes the original. If the file may remain at its source, the log keeps its version, so
 * that no run harvests that version again.
 */
export async function commitDelete(
  { writer, batch, documents }: Session,
  { name, commit }: Request & { type: "delete" },
  mayStayAtSource: boolean,
): Promise<void> {
  const earlier = writer.state.sources.get(name);
  if (earlier?.files[0]?.commit !== commit) return;
  const change = takeFromSource(earlier, "removed", { isUploadGone: !mayStayAtSource });
  await batch.add((await documents.names?.outcome({ change })) ?? { change });
  await batch.commit();
}
