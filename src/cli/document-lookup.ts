import type { Filter } from "mongodb";
import { Catalog } from "../documents/catalog/catalog.js";
import type { DocumentRecord } from "../documents/catalog/record.js";
import { filterByTrueName, sourceOfDocument } from "../documents/sync/sources.js";
import { HarvesterError } from "../lib/problem.js";
import { quote } from "../lib/words.js";
import { openExisting } from "../outputs/read-stored.js";
import { requireSetting, type Settings } from "../schema/settings/settings.js";
import type { SourceRecord } from "../schema/stored/log.js";
import { CommitLog } from "../storage/log/commit-log.js";
import { foldersOf } from "../storage/log/key-allocator.js";
import { loadSources } from "../storage/log/stored-files.js";
import type { ObjectStore } from "../storage/stores/store.js";
import { requireId, withStore } from "./inputs.js";

// A command names a document by its id, or by its pipeline and its name.

const MAX_IDS_SHOWN = 5;

export function withCatalog<T>(
  action: (catalog: Catalog, store: ObjectStore, settings: Settings) => Promise<T>,
): Promise<T> {
  return withStore((store, settings) => {
    const catalog = new Catalog(requireSetting(settings.documents.mongoUrl, "HARVESTER_MONGO_URL", "documents"));
    return action(catalog, store, settings).finally(() => catalog.close());
  });
}

/** The name may be the unredacted or the redacted one. */
export async function lookUp(
  catalog: Catalog,
  store: ObjectStore,
  first: string,
  name?: string,
): Promise<DocumentRecord> {
  const which = name === undefined ? { _id: first } : await filterByName(catalog, store, requireId(first), name);
  const record = await catalog.get({ ...which, file_state: { $ne: "DELETED" } });
  if (record) return record;
  throw unknownDocument(name ?? first);
}

async function filterByName(
  catalog: Catalog,
  store: ObjectStore,
  pipeline: string,
  name: string,
): Promise<Filter<DocumentRecord>> {
  const sources = await loadSources(await CommitLog.open(store, pipeline));
  const byTrueName = await filterByTrueName(catalog, sources, pipeline, name);
  const filter = byTrueName ?? { pipeline, file_name: name };
  const records = await catalog.sorted({ ...filter, file_state: { $ne: "DELETED" } }, { _id: 1 }, MAX_IDS_SHOWN);
  if (records.length < 2) return filter;
  const ids = records.map(({ _id }) => _id).join(", ");
  throw new HarvesterError(
    "DOCUMENT_UNKNOWN",
    `Several documents are shown as ${quote(name)}`,
    `Give an id, such as ${ids}.`,
  );
}

interface SourceFile {
  pipeline: string;
  source: SourceRecord;
}

/** Finds a source file, for a command that changes it. A member is refused. */
export function lookUpSource(catalog: Catalog, store: ObjectStore, first: string, name?: string): Promise<SourceFile> {
  return name === undefined ? sourceById(catalog, store, first) : sourceByName(catalog, store, requireId(first), name);
}

async function sourceById(catalog: Catalog, store: ObjectStore, id: string): Promise<SourceFile> {
  const { pipeline, root, file_name, attrs } = await lookUp(catalog, store, id);
  if (root !== id) throw insideAnother(file_name, (await lookUp(catalog, store, root)).file_name);
  const sources = await loadSources(await openExisting(store, pipeline));
  const source = sourceOfDocument(sources, pipeline, id, attrs.sha256);
  if (source) return { pipeline, source };
  throw unknownDocument(id);
}

/** An unredacted name is looked up in the commit log, so that a change can be requested without MongoDB. */
async function sourceByName(catalog: Catalog, store: ObjectStore, pipeline: string, name: string): Promise<SourceFile> {
  const sources = await loadSources(await openExisting(store, pipeline));
  const isStored = (one: string): boolean => Boolean(sources.get(one)?.files.length);
  if (isStored(name)) return { pipeline, source: sources.get(name)! };
  const holder = foldersOf(name).find(isStored);
  if (holder) throw insideAnother(name, holder);
  // Refuse a redacted name: it is not unique, so repeating a delete would take another document with that name.
  if (await catalog.get({ pipeline, file_name: name, file_state: { $ne: "DELETED" } }))
    throw new HarvesterError(
      "DOCUMENT_UNKNOWN",
      `${quote(name)} is no upload's true name`,
      "Give its true name, or its id, which `harvester documents list` shows.",
    );
  throw unknownDocument(name);
}

export function unknownDocument(name: string): HarvesterError {
  return new HarvesterError(
    "DOCUMENT_UNKNOWN",
    `There is no document ${quote(name)}`,
    "`harvester documents list` shows ids and names.",
  );
}

function insideAnother(member: string, holder: string): HarvesterError {
  return new HarvesterError(
    "DOCUMENT_IS_MEMBER",
    `${quote(member)} is inside ${quote(holder)}, whose original holds it`,
    "Name that file.",
  );
}
