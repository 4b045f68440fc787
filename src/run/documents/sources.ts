import type { Filter } from "mongodb";
import type { Catalog } from "../../documents/catalog.js";
import type { DocumentRecord } from "../../documents/record.js";
import { digest } from "../../schema/digest.js";
import type { Holding, SourceRecord } from "../../schema/log.js";
import { foldersOf } from "../../storage/key-book.js";
import type { PipelineState } from "../../storage/pipeline-state.js";

// A record's name may be redacted, so the way between a file in the log and its document is the document's id.

/** Each version of a file is a document with an id of its own. Undefined for a file that is deleted. */
export function documentIdOf(pipeline: string, { name, files: [file] }: Holding): string | undefined {
  return file?.content === "bytes" ? digest([pipeline, name, file.commit, file.sha256]) : undefined;
}

/** Undefined unless the log holds this very version. The content's hash, if it is known, shortens the search. */
export function sourceOfDocument(
  { sources }: PipelineState,
  pipeline: string,
  id: string,
  sha256?: string,
): SourceRecord | undefined {
  for (const source of sources.values()) {
    if (sha256 !== undefined && source.files[0]?.sha256 !== sha256) continue;
    if (documentIdOf(pipeline, source) === id) return source;
  }
  return undefined;
}

/** The document that has this true name. For a member, the name is the upload's true one and the member's shown path. */
export async function filterByTrueName(
  catalog: Catalog,
  { sources }: PipelineState,
  pipeline: string,
  name: string,
): Promise<Filter<DocumentRecord> | undefined> {
  for (const uploadName of [name, ...foldersOf(name)]) {
    const source = sources.get(uploadName);
    const root = source && documentIdOf(pipeline, source);
    const upload = root && (await catalog.get({ _id: root }));
    if (upload) return { root, file_name: upload.file_name + name.slice(uploadName.length) };
  }
  return undefined;
}
