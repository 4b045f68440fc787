import type { Filter } from "mongodb";
import { digest } from "../../lib/digest.js";
import type { HarvestedFile, OutputSet, SourceRecord } from "../../schema/stored/log.js";
import { foldersOf } from "../../storage/log/key-allocator.js";
import type { SourceIndex } from "../../storage/log/source-index.js";
import type { Catalog } from "../catalog/catalog.js";
import type { DocumentRecord } from "../catalog/record.js";

// A catalog record's name may be redacted, so a file in the log is linked to its document by the document's id.

/** Each version of a file is a document with an id of its own. Undefined for a file that is deleted. */
export function documentIdOf(pipeline: string, { name, files: [file] }: OutputSet): string | undefined {
  return file?.content === "bytes" ? digest([pipeline, name, file.commit, file.sha256]) : undefined;
}

/** Undefined unless the log holds this very version. The content's hash, if it is known, shortens the search. */
export function sourceOfDocument(
  sources: SourceIndex,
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

/**
 * A filter for the document with this unredacted name. For a member of an upload, `name` is the upload's unredacted
 * name followed by the member's path as shown.
 */
export async function filterByTrueName(
  catalog: Catalog,
  sources: SourceIndex,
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

/** Where a document's bytes are: in a stored file, and for a member down these steps. */
export interface OriginalPlace {
  file: HarvestedFile;
  /** The outermost container first. Each step takes the member with this hash. */
  steps: { containerType: string; sha256: string }[];
}

/**
 * Undefined unless the log holds the very version that the document was read from. A newer version takes the same key
 * before the catalog is updated.
 */
export async function placeOfOriginal(
  catalog: Catalog,
  sources: SourceIndex,
  record: DocumentRecord,
): Promise<(OriginalPlace & { sourceName: string }) | undefined> {
  const steps: OriginalPlace["steps"] = [];
  let outer = record;
  while (outer.parent !== undefined) {
    const container = await catalog.get({ _id: outer.parent });
    if (!container) return undefined;
    steps.unshift({ containerType: container.attrs.mime_type, sha256: outer.attrs.sha256 });
    outer = container;
  }
  const source = sourceOfDocument(sources, record.pipeline, outer._id, outer.attrs.sha256);
  return source && { file: source.files[0]!, steps, sourceName: source.name };
}
