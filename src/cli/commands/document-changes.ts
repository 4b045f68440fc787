import { setTimeout as sleep } from "node:timers/promises";
import type { Act } from "../../documents/audit/record.js";
import type { BulkDelete } from "../../documents/sync/bulk-delete.js";
import { editLabels } from "../../documents/sync/labelling.js";
import { deletionOf, leaveRequest, type Request } from "../../documents/sync/requests.js";
import { documentIdOf } from "../../documents/sync/sources.js";
import { systemClock } from "../../lib/clock.js";
import { HarvesterError } from "../../lib/problem.js";
import { openExisting } from "../../outputs/read-stored.js";
import { attendToDocuments } from "../../pipeline/run-pipeline.js";
import { checkedChange, describeChange, labelChangeOf } from "../../schema/documents/labels.js";
import { requireSetting, type Settings } from "../../schema/settings/settings.js";
import { liveRun } from "../../storage/log/lease.js";
import { loadSources } from "../../storage/log/stored-files.js";
import type { ObjectStore } from "../../storage/stores/store.js";
import { audit } from "../audited.js";
import { lookUp, lookUpSource, withCatalog } from "../document-lookup.js";
import { describeLabels, describeMatches } from "../document-report.js";
import { currentConfig, requireId, withStore } from "../inputs.js";
import { showRun } from "../run-report.js";
import { EXIT, say, sayJson, warn } from "../terminal.js";

interface Flags {
  json?: boolean;
  config?: string;
}

interface LabelFlags extends Flags {
  tag?: string[];
  field?: string[];
  removeTag?: string[];
  removeField?: string[];
  clear?: boolean;
}

type BulkFlags = Flags & BulkDelete["filters"] & { wholeFiles?: boolean; dryRun?: boolean; yes?: boolean };

const HOLDER_WAIT_MS = 30_000;

export function tag(first: string, name: string | undefined, flags: LabelFlags): Promise<void> {
  const { removeTag: remove_tags, removeField: remove_fields, clear } = flags;
  const change = checkedChange({ ...labelChangeOf(flags.tag, flags.field), remove_tags, remove_fields, clear });
  return withCatalog(async (catalog, store, settings) => {
    const { pipeline, source } = await lookUpSource(catalog, store, first, name);
    const documents = [{ id: documentIdOf(pipeline, source), name: source.name }];
    const edit = (): Promise<void> => editLabels(store, pipeline, source.name, change);
    const act = { action: "tag" as const, pipeline, documents, detail: describeChange(change) };
    await ask(act, { type: "relabel" }, { ...flags, store, settings }, edit);
    const record = flags.json ? null : await catalog.get({ _id: documents[0]!.id });
    if (record) say(describeLabels(record));
  });
}

export function remove(first: string, name: string | undefined, flags: Flags): Promise<void> {
  return withCatalog(async (catalog, store, settings) => {
    const { pipeline, source } = await lookUpSource(catalog, store, first, name);
    const documents = [{ id: documentIdOf(pipeline, source), name: source.name }];
    const request = { type: "delete", ...deletionOf(source) } as const;
    await ask({ action: "delete", pipeline, documents }, request, { ...flags, store, settings });
  });
}

export function removeMatching(pipeline: string, query: string | undefined, flags: BulkFlags): Promise<void> {
  const { json, config, wholeFiles, dryRun, yes, ...filters } = flags;
  return withCatalog(async (catalog, store, settings) => {
    const { selectMatching } = await import("../../documents/sync/bulk-delete.js");
    const { SearchIndex } = await import("../../documents/search/search-index.js");
    const log = await openExisting(store, requireId(pipeline));
    const index = new SearchIndex(requireSetting(settings.documents.search, "HARVESTER_ELASTICSEARCH_URL", "search"));
    const { impact, files } = await selectMatching(
      { pipeline, query: query ?? "", filters, wholeFiles },
      { catalog, index, store, sources: () => loadSources(log) },
    ).finally(() => index.close());
    if (yes && !dryRun && files.length > 0) {
      warn(impact.effects.join(" "));
      const act = { action: "delete", pipeline, documents: files, detail: "by a query" } as const;
      return ask(act, { type: "delete-many", files }, { json, config, store, settings });
    }
    if (json) sayJson(impact);
    else say(describeMatches(impact));
    if (dryRun ?? yes) return;
    warn("Nothing was changed. To do this, add --yes.");
    process.exitCode = EXIT.usage;
  });
}

export function retry(first: string, name: string | undefined, flags: Flags): Promise<void> {
  return withCatalog(async (catalog, store, settings) => {
    const record = name === undefined ? await catalog.get({ _id: first }) : await lookUp(catalog, store, first, name);
    const pipeline = record?.pipeline ?? requireId(first);
    const documents = record ? [{ id: record._id, name: record.file_name }] : undefined;
    await ask(
      { action: "retry", pipeline, documents },
      { type: "retry", id: record?._id },
      { ...flags, store, settings },
    );
  });
}

export function reprocess(id: string, flags: Flags): Promise<void> {
  return askForAll("reprocess", id, flags);
}

export function adopt(id: string, flags: Flags): Promise<void> {
  return askForAll("adopt", id, flags);
}

function askForAll(type: "reprocess" | "adopt", id: string, flags: Flags): Promise<void> {
  return withStore((store, settings) =>
    ask({ action: type, pipeline: requireId(id) }, { type }, { ...flags, store, settings }),
  );
}

/**
 * Puts an act on record, and stores its request for the run that holds the pipeline. If no run does, this process starts
 * one. `prepare` comes between the record and the request.
 */
async function ask(
  act: Act & { pipeline: string },
  request: Request,
  { store, settings, json, config: file }: Flags & { store: ObjectStore; settings: Settings },
  prepare?: () => Promise<void>,
): Promise<void> {
  const id = act.pipeline;
  const log = await openExisting(store, id);
  const config = await currentConfig(store, id, file);
  if (!config.documents)
    throw new HarvesterError(
      "DOCUMENT_UNKNOWN",
      `The pipeline ${id} has no documents`,
      'Its config lacks "documents".',
    );
  await audit(store, act);
  await prepare?.();
  const key = await leaveRequest(store, id, request);
  for (const deadline = Date.now() + HOLDER_WAIT_MS; await liveRun(log, systemClock); await log.catchUp()) {
    if (!(await store.stat(key))) return warn(`The run that holds ${id} has taken the request.`);
    if (Date.now() > deadline)
      return warn(`The request is stored. The run that holds ${id} will carry it out, or else the next one.`);
    await sleep(200);
  }
  await showRun({ json, store: settings.store }, (hooks) => attendToDocuments(config, { ...hooks, settings, store }));
}
