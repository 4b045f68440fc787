import { type AuditQuery, listAudit } from "../../documents/audit/list.js";
import { AuditTrail } from "../../documents/audit/trail.js";
import { UsageError } from "../../lib/problem.js";
import { quote } from "../../lib/words.js";
import type { LastConfig } from "../../pipeline/last-config.js";
import type { Config } from "../../schema/config/config.js";
import { AUDIT_ACTIONS } from "../../schema/documents/audit.js";
import type { AuditEntry } from "../../schema/rest/audit.js";
import { requireSetting, type Settings } from "../../schema/settings/settings.js";
import { keys, serviceKeys } from "../../storage/keys.js";
import { getRecord } from "../../storage/records.js";
import type { ObjectStore } from "../../storage/stores/store.js";
import { requireId, withStore } from "../inputs.js";
import { servicePipelines } from "../stored-config.js";
import { emit, printable, warn } from "../terminal.js";

interface Options extends Omit<AuditQuery, "pipelines" | "document_id"> {
  document?: string;
  json?: boolean;
}

const PAGE_ENTRIES = 1000;

export function list(pipeline: string | undefined, { document, json, limit, ...filters }: Options): Promise<void> {
  if (filters.action !== undefined && !AUDIT_ACTIONS.includes(filters.action))
    throw new UsageError(
      "USAGE",
      `${quote(filters.action)} is not an action`,
      `Use one of: ${AUDIT_ACTIONS.join(", ")}.`,
    );
  const query = { ...filters, pipelines: pipeline === undefined ? undefined : [requireId(pipeline)] };
  return withStore(async (store, settings) => {
    const trail = new AuditTrail(requireSetting(settings.documents.mongoUrl, "HARVESTER_MONGO_URL", "the audit"));
    const sources = { trail, store, configOf: configReader(store, settings) };
    const wanted = limit === 0 ? Infinity : limit;
    let { after } = filters;
    let count = 0;
    try {
      do {
        const pageLimit = Math.min(PAGE_ENTRIES, wanted - count);
        const page = await listAudit({ ...query, document_id: document, after, limit: pageLimit }, sources);
        await emit(page.items.map((entry) => `${json ? JSON.stringify(entry) : lineOf(entry)}\n`).join(""));
        count += page.items.length;
        after = page.next;
      } while (after && count < wanted);
    } finally {
      await trail.close();
    }
    if (count === 0) warn("There are no such entries");
    if (after) warn(`There are more. To go on, add --after ${after}`);
  });
}

/** Reads the config that a service stores for a pipeline, or else that of its last run. */
function configReader(store: ObjectStore, settings: Settings): (id: string) => Promise<Config | undefined> {
  let pipelines: ReturnType<typeof servicePipelines> | undefined;
  return async (id) => {
    if (!(await store.stat(serviceKeys.pipeline(id))))
      return (await getRecord<LastConfig>(store, keys.config(id)))?.config;
    pipelines ??= servicePipelines(store, settings);
    return (await (await pipelines).getIfSound(id))?.config;
  };
}

function lineOf({ time, actor, actor_name, via, action, pipeline, document_id, name, detail }: AuditEntry): string {
  const who = actor_name === undefined ? actor : `${actor_name} (${actor})`;
  const cells = [time, action.padEnd(11), via.padEnd(8), who, pipeline, document_id, name, detail && `(${detail})`];
  return printable(cells.filter(Boolean).join("  ").replaceAll("\n", " "));
}
