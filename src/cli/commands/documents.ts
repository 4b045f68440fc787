import { setTimeout as sleep } from "node:timers/promises";
import type { Filter } from "mongodb";
import { Catalog } from "../../documents/catalog/catalog.js";
import { type DocumentRecord, shownRecord } from "../../documents/catalog/record.js";
import { wholeRecord } from "../../documents/catalog/texts.js";
import { deleteRequestFor, leaveRequest, type Request } from "../../documents/sync/requests.js";
import { filterByTrueName, sourceOfDocument } from "../../documents/sync/sources.js";
import { systemClock } from "../../lib/clock.js";
import { HarvesterError } from "../../lib/problem.js";
import { formatBytes } from "../../lib/units.js";
import { quote } from "../../lib/words.js";
import { openExisting } from "../../outputs/read-stored.js";
import { attendToDocuments } from "../../pipeline/run-pipeline.js";
import { requireSetting, type Settings } from "../../schema/settings/settings.js";
import { CommitLog } from "../../storage/log/commit-log.js";
import { foldersOf } from "../../storage/log/key-allocator.js";
import { liveRun } from "../../storage/log/lease.js";
import { loadSources } from "../../storage/log/stored-files.js";
import type { ObjectStore } from "../../storage/stores/store.js";
import { describeDocument } from "../document-report.js";
import { currentConfig, requireId, withStore } from "../inputs.js";
import { showRun } from "../run-report.js";
import { emit, printable, say, sayJson, warn } from "../terminal.js";

interface Options {
  json?: boolean;
  state?: string;
  config?: string;
}

const HOLDER_WAIT_MS = 30_000;

function withCatalog<T>(action: (catalog: Catalog, store: ObjectStore, settings: Settings) => Promise<T>): Promise<T> {
  return withStore((store, settings) => {
    const catalog = new Catalog(requireSetting(settings.documents.mongoUrl, "HARVESTER_MONGO_URL", "documents"));
    return action(catalog, store, settings).finally(() => catalog.close());
  });
}

export function list(pipeline: string | undefined, { json, state }: Options): Promise<void> {
  return withCatalog(async (catalog) => {
    const filter = {
      file_state: (state?.toUpperCase() as DocumentRecord["file_state"] | undefined) ?? { $ne: "DELETED" as const },
      ...(pipeline && { pipeline }),
    };
    const line = ({ _id, pipeline, file_state, attrs, file_name, reason, warnings }: DocumentRecord): string => {
      const remarks = [...(reason ? [reason] : []), ...warnings].map(({ code, message }) => `  (${code}: ${message})`);
      return printable(
        `${_id}  ${file_state.padEnd(9)}  ${formatBytes(attrs.size).padStart(8)}  ${pipeline}  ${file_name}${remarks.join("")}`.replaceAll(
          "\n",
          " ",
        ),
      );
    };
    let count = 0;
    for await (const records of catalog.find(filter)) {
      count += records.length;
      await emit(records.map((record) => `${json ? JSON.stringify(shownRecord(record)) : line(record)}\n`).join(""));
    }
    if (count === 0) warn("There are no such documents");
  });
}

/** Finds a document by its id, or by its pipeline and its unredacted or redacted name. */
async function lookUp(catalog: Catalog, store: ObjectStore, first: string, name?: string): Promise<DocumentRecord> {
  const which = name === undefined ? { _id: first } : await filterByName(catalog, store, requireId(first), name);
  const record = await catalog.get({ ...which, file_state: { $ne: "DELETED" } });
  if (record) return record;
  throw unknown(name ?? first);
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
  const records = await catalog.page({ ...filter, file_state: { $ne: "DELETED" } }, "", 2);
  if (byTrueName || records.length < 2) return filter;
  throw redactedName(`Several documents are shown as ${quote(name)}`);
}

function redactedName(message: string): HarvesterError {
  return new HarvesterError(
    "DOCUMENT_UNKNOWN",
    message,
    "Give its true name, or its id, which `harvester documents list` shows.",
  );
}

function unknown(name: string): HarvesterError {
  return new HarvesterError(
    "DOCUMENT_UNKNOWN",
    `There is no document ${quote(name)}`,
    "`harvester documents list` shows ids and names.",
  );
}

export function show(first: string, name: string | undefined, { json }: Options): Promise<void> {
  return withCatalog(async (catalog, store) => {
    const record = await wholeRecord(store, await lookUp(catalog, store, first, name));
    return json ? sayJson(shownRecord(record)) : say(describeDocument(record));
  });
}

export function remove(first: string, name: string | undefined, options: Options): Promise<void> {
  return withCatalog(async (catalog, store, settings) => {
    const { pipeline, request } =
      name === undefined
        ? await deletionById(catalog, store, first)
        : await deletionByName(catalog, store, requireId(first), name);
    if (!request) throw unknown(name ?? first);
    await ask(pipeline, request, store, settings, options);
  });
}

interface Deletion {
  pipeline: string;
  /** Absent if there is no such upload. */
  request?: Request;
}

async function deletionById(catalog: Catalog, store: ObjectStore, id: string): Promise<Deletion> {
  const { pipeline, root, file_name, attrs } = await lookUp(catalog, store, id);
  if (root !== id) throw insideAnother(file_name, (await lookUp(catalog, store, root)).file_name);
  const sources = await loadSources(await openExisting(store, pipeline));
  const source = sourceOfDocument(sources, pipeline, id, attrs.sha256);
  return { pipeline, request: source && deleteRequestFor(sources, source.name) };
}

/** An unredacted name is looked up in the commit log, so that a delete can be requested without MongoDB. */
async function deletionByName(catalog: Catalog, store: ObjectStore, pipeline: string, name: string): Promise<Deletion> {
  const sources = await loadSources(await openExisting(store, pipeline));
  const isStored = (one: string): boolean => Boolean(sources.get(one)?.files.length);
  if (isStored(name)) return { pipeline, request: deleteRequestFor(sources, name) };
  const holder = foldersOf(name).find(isStored);
  if (holder) throw insideAnother(name, holder);
  // Refuse a redacted name: it is not unique, so repeating the command would delete another document with that name.
  if (await catalog.get({ pipeline, file_name: name, file_state: { $ne: "DELETED" } }))
    throw redactedName(`${quote(name)} is no upload's true name`);
  return { pipeline };
}

function insideAnother(member: string, holder: string): HarvesterError {
  return new HarvesterError(
    "DOCUMENT_IS_MEMBER",
    `${quote(member)} is inside ${quote(holder)}, whose original holds it`,
    "Delete that file.",
  );
}

export function retry(first: string, name: string | undefined, options: Options): Promise<void> {
  return withCatalog(async (catalog, store, settings) => {
    const record = name === undefined ? await catalog.get({ _id: first }) : await lookUp(catalog, store, first, name);
    await ask(record?.pipeline ?? requireId(first), { type: "retry", id: record?._id }, store, settings, options);
  });
}

export function reprocess(id: string, options: Options): Promise<void> {
  return withStore((store, settings) => ask(requireId(id), { type: "reprocess" }, store, settings, options));
}

export function adopt(id: string, options: Options): Promise<void> {
  return withStore((store, settings) => ask(requireId(id), { type: "adopt" }, store, settings, options));
}

/** Stores a document request for the run that holds the pipeline. If no run does, this process starts one. */
async function ask(
  id: string,
  request: Request,
  store: ObjectStore,
  settings: Settings,
  { json, config: file }: Options,
): Promise<void> {
  const log = await openExisting(store, id);
  const config = await currentConfig(store, id, file);
  if (!config.documents)
    throw new HarvesterError(
      "DOCUMENT_UNKNOWN",
      `The pipeline ${id} has no documents`,
      'Its config lacks "documents".',
    );
  const key = await leaveRequest(store, id, request);
  for (const deadline = Date.now() + HOLDER_WAIT_MS; await liveRun(log, systemClock); await log.catchUp()) {
    if (!(await store.stat(key))) return warn(`The run that holds ${id} has taken the request.`);
    if (Date.now() > deadline)
      return warn(`The request is stored. The run that holds ${id} will carry it out, or else the next one.`);
    await sleep(200);
  }
  await showRun({ json, store: settings.store }, (hooks) => attendToDocuments(config, { ...hooks, settings, store }));
}
