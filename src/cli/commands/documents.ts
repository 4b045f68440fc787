import { setTimeout as sleep } from "node:timers/promises";
import { Catalog } from "../../documents/catalog.js";
import { type DocumentRecord, shownRecord } from "../../documents/record.js";
import { wholeRecord } from "../../documents/texts.js";
import { deleteRequestFor, leaveRequest, type Request } from "../../run/documents/requests.js";
import { attendToDocuments } from "../../run/run-pipeline.js";
import { openExisting } from "../../run/stored.js";
import { systemClock } from "../../schema/clock.js";
import { HarvesterError } from "../../schema/problem.js";
import { requireSetting, type Settings } from "../../schema/settings.js";
import { formatBytes } from "../../schema/units.js";
import { quote } from "../../schema/words.js";
import { liveRun } from "../../storage/lease.js";
import type { ObjectStore } from "../../storage/store.js";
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

/** By its id, or by its pipeline and name. */
async function lookUp(catalog: Catalog, first: string, name?: string): Promise<DocumentRecord> {
  const which = name === undefined ? { _id: first } : { pipeline: first, file_name: name };
  const record = await catalog.get({ ...which, file_state: { $ne: "DELETED" } });
  if (record) return record;
  throw unknown(name ?? first);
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
    const record = await wholeRecord(store, await lookUp(catalog, first, name));
    return json ? sayJson(shownRecord(record)) : say(describeDocument(record));
  });
}

export function remove(first: string, name: string | undefined, options: Options): Promise<void> {
  return withCatalog(async (catalog, store, settings) => {
    // A name is looked up in the log, so that a delete needs no server to begin.
    const { pipeline, file_name, attrs } =
      name === undefined
        ? await lookUp(catalog, first)
        : { pipeline: requireId(first), file_name: name, attrs: undefined };
    const { state } = await openExisting(store, pipeline);
    const request = deleteRequestFor(state, file_name, attrs?.sha256);
    if (request) return ask(pipeline, request, store, settings, options);
    const holder = [...state.sources.values()].find(
      (source) => file_name.startsWith(`${source.name}/`) && source.files.length > 0,
    );
    if (!holder) throw unknown(file_name);
    throw new HarvesterError(
      "DOCUMENT_IS_MEMBER",
      `${quote(file_name)} is inside ${quote(holder.name)}, whose original holds it`,
      "Delete that file.",
    );
  });
}

export function retry(first: string, name: string | undefined, options: Options): Promise<void> {
  return withCatalog(async (catalog, store, settings) => {
    const record = name === undefined ? await catalog.get({ _id: first }) : await lookUp(catalog, first, name);
    await ask(
      record?.pipeline ?? requireId(first),
      { type: "retry", name: record?.file_name },
      store,
      settings,
      options,
    );
  });
}

export function reprocess(id: string, options: Options): Promise<void> {
  return withStore((store, settings) => ask(requireId(id), { type: "reprocess" }, store, settings, options));
}

export function adopt(id: string, options: Options): Promise<void> {
  return withStore((store, settings) => ask(requireId(id), { type: "adopt" }, store, settings, options));
}

/** A run that holds the pipeline does it. If there is none, this process makes one. */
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
