import type { Filter } from "mongodb";
import pMap from "p-map";
import { UsageError } from "../../lib/problem.js";
import { endTimeOf, MOMENT, startTimeOf } from "../../lib/units.js";
import { quote } from "../../lib/words.js";
import type { Config } from "../../schema/config/config.js";
import type { AuditAction } from "../../schema/documents/audit.js";
import type { AuditEntry } from "../../schema/rest/audit.js";
import type { ObjectStore } from "../../storage/stores/store.js";
import { pipelineNameRedactor } from "../redaction/pipeline-names.js";
import { NameKey } from "./name-key.js";
import type { AuditTrail, FiledEntry } from "./trail.js";

export interface AuditQuery {
  /** Default: all, and what belongs to none. */
  pipelines?: string[];
  actor?: string;
  action?: AuditAction;
  document_id?: string;
  /** A true name. It needs exactly one pipeline. */
  name?: string;
  since?: string;
  until?: string;
  after?: string;
  limit: number;
}

export interface AuditSources {
  trail: AuditTrail;
  store: ObjectStore;
  /** The config that the pipeline has now, which may redact though no run has yet. */
  configOf: (pipeline: string) => Promise<Config | undefined>;
}

type ShowName = (sealed: string) => string | undefined;

const PLACE = /^\d{4}-[\d:.T-]+Z_[\da-f]+$/;
const LAST_TIME = Date.parse("9999-12-31T23:59:59.999Z");

/** A page of entries, the latest first. It has every entry that was recorded before the call. */
export async function listAudit(
  query: AuditQuery,
  sources: AuditSources,
): Promise<{ items: AuditEntry[]; next?: string }> {
  const { pipelines, actor, action, limit } = query;
  const { trail, store } = sources;
  const place = rangeOf(query);
  if (query.name !== undefined && pipelines?.length !== 1)
    throw new UsageError("USAGE", "A name is looked up within one pipeline", "Give the pipeline too.");
  await trail.fileWaiting(store);
  const filters = [
    { place, pipeline: pipelines && { $in: pipelines }, actors: actor, action },
    await idFilter(query, sources),
    await nameFilter(query, sources),
  ];
  const found = await trail.find({ $and: filters }, limit + 1);
  const entries = found.slice(0, limit);
  return { items: await shown(entries, sources), next: found.length > limit ? entries.at(-1)!.place : undefined };
}

function rangeOf({ since, until, after }: AuditQuery): { $gte: string; $lt: string } {
  for (const moment of [since, until]) {
    if (moment === undefined || (MOMENT.test(moment) && !Number.isNaN(startTimeOf(moment)))) continue;
    throw new UsageError("USAGE", `${quote(moment)} is not a date`, "Write 2027-01-31, or 2027-01-31T18:00:00Z.");
  }
  if (after !== undefined && !PLACE.test(after))
    throw new UsageError("USAGE", `${quote(after)} is not a place in the list`, "Give the `next` of the page before.");
  const placeAt = (time: number): string => new Date(Math.min(time, LAST_TIME)).toISOString();
  const end = placeAt(endTimeOf(until));
  return { $gte: since === undefined ? "" : placeAt(startTimeOf(since)), $lt: after && after < end ? after : end };
}

/** An upload has no id yet, so it is found by the name that its document's entries have. */
async function idFilter({ document_id }: AuditQuery, { trail }: AuditSources): Promise<Filter<FiledEntry>> {
  if (document_id === undefined) return {};
  const names = await trail.valuesOf("name_digest", { document_id });
  return { $or: [{ document_id }, { name_digest: { $in: names }, document_id: { $exists: false } }] };
}

/** Some entries have only an id or a redacted name, so they are found by the ids that have had this name. */
async function nameFilter(
  { name, pipelines }: AuditQuery,
  { trail, store }: AuditSources,
): Promise<Filter<FiledEntry>> {
  if (name === undefined) return {};
  const nameKey = await NameKey.find(store, pipelines![0]!);
  const named = { name_digest: { $in: nameKey ? [nameKey.digest(name)] : [] } };
  return { $or: [named, { document_id: { $in: await trail.valuesOf("document_id", named) } }] };
}

async function shown(entries: FiledEntry[], sources: AuditSources): Promise<AuditEntry[]> {
  const withNames = new Set(entries.filter(({ sealed_name }) => sealed_name).map(({ pipeline }) => pipeline!));
  const open = async (id: string): Promise<[string, ShowName]> => [id, await nameShowerOf(id, sources)];
  const showers = new Map(await pMap(withNames, open, { concurrency: 8 }));
  return entries.map(({ _id, time, actor, actor_name, via, action, pipeline, sealed_name, ...rest }) => {
    const { document_id, run_id, detail } = rest;
    const name = sealed_name && showers.get(pipeline!)!(sealed_name);
    return { id: _id, time, actor, actor_name, via, action, pipeline, document_id, name, run_id, detail };
  });
}

/** Names are redacted as they are listed, so redaction that is added later covers the earlier entries too. */
async function nameShowerOf(pipeline: string, { store, configOf }: AuditSources): Promise<ShowName> {
  // A purge deletes the key before the workflows. With the key read last, no name outlasts what redacts it.
  const redact = await pipelineNameRedactor(store, pipeline, await configOf(pipeline));
  const nameKey = await NameKey.find(store, pipeline);
  return (sealed) => {
    const name = nameKey?.decrypt(sealed);
    return name && redact ? redact(name) : name;
  };
}
