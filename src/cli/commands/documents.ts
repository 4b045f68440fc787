import { exportLines } from "../../documents/catalog/export.js";
import { inOrder, listFilter, type ListOptions, withCopies } from "../../documents/catalog/listing.js";
import { wholeRecord } from "../../documents/catalog/texts.js";
import { placeOfOriginal } from "../../documents/sync/sources.js";
import { checkedBytes, openExisting } from "../../outputs/read-stored.js";
import type { FileState, ListOrder } from "../../schema/documents/documents.js";
import { loadSources } from "../../storage/log/stored-files.js";
import { audit } from "../audited.js";
import { lookUp, unknownDocument, withCatalog } from "../document-lookup.js";
import { describeDocument, documentLine } from "../document-report.js";
import { contextOf, currentConfig, requireId } from "../inputs.js";
import { emit, say, sayJson, warn } from "../terminal.js";

// The commands that read documents.

interface FilterFlags {
  state?: FileState;
  tag?: string[];
  partial?: boolean;
}

export function list(
  pipeline: string | undefined,
  { json, sort, copiesOf, ...flags }: FilterFlags & { json?: boolean; sort: ListOrder; copiesOf?: string },
): Promise<void> {
  return withCatalog(async (catalog, store) => {
    const original = copiesOf === undefined ? undefined : await lookUp(catalog, store, copiesOf);
    let count = 0;
    const filter = listFilter({ ...listOptionsOf(pipeline, flags), copiesOf: original });
    for await (const records of inOrder(catalog, filter, sort)) {
      count += records.length;
      const shown = await withCopies(catalog, records);
      await emit(shown.map((record) => `${json ? JSON.stringify(record) : documentLine(record)}\n`).join(""));
    }
    if (count === 0) warn("There are no such documents");
  });
}

export function show(first: string, name: string | undefined, { json }: { json?: boolean }): Promise<void> {
  return withCatalog(async (catalog, store) => {
    const [record] = await withCopies(catalog, [await wholeRecord(store, await lookUp(catalog, store, first, name))]);
    return json ? sayJson(record) : say(describeDocument(record!));
  });
}

export function download(first: string, name: string | undefined, flags: { config?: string }): Promise<void> {
  return withCatalog(async (catalog, store, settings) => {
    const record = await lookUp(catalog, store, first, name);
    const { _id: id, pipeline, file_name } = record;
    const place = await placeOfOriginal(catalog, await loadSources(await openExisting(store, pipeline)), record);
    if (!place) throw unknownDocument(name ?? first);
    const isMember = place.steps.length > 0;
    const documents = [{ id, name: isMember ? file_name : place.sourceName }];
    await audit(store, { action: "download", pipeline, documents });
    if (isMember) {
      const { memberBytes } = await import("../../documents/sync/member-bytes.js");
      const config = await currentConfig(store, pipeline, flags.config);
      return emit(await memberBytes({ ...place, documents: config.documents }, contextOf(store, settings)));
    }
    // The store reuses a chunk's memory, and a write to a pipe may end later.
    for await (const chunk of checkedBytes(store, place.file)) await emit(Buffer.from(chunk));
  });
}

export function exportAll(pipeline: string, flags: FilterFlags): Promise<void> {
  return withCatalog(async (catalog, store) => {
    await openExisting(store, requireId(pipeline));
    await audit(store, { action: "export", pipeline });
    for await (const line of exportLines(catalog, store, listFilter(listOptionsOf(pipeline, flags)))) await emit(line);
  });
}

function listOptionsOf(pipeline: string | undefined, { state, tag, partial }: FilterFlags): ListOptions {
  const pipelines = pipeline === undefined ? undefined : [pipeline];
  return { pipelines, state, tag, partial };
}
