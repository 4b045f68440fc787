import type { Logger } from "pino";
import type { AuditTrail } from "../../documents/audit/trail.js";
import type { Catalog } from "../../documents/catalog/catalog.js";
import type { SearchIndex } from "../../documents/search/search-index.js";
import { messageOf } from "../../lib/problem.js";
import { type DocumentSettings, requireSetting } from "../../schema/settings/settings.js";
import type { ObjectStore } from "../../storage/stores/store.js";

const FILE_AUDIT_AFTER_MS = 10_000;

/** MongoDB and the index, opened when a request first needs them. */
export class DocumentServers {
  private opened: { catalog?: Promise<Catalog>; index?: Promise<SearchIndex>; trail?: Promise<AuditTrail> } = {};
  private filing?: NodeJS.Timeout;

  constructor(private readonly settings: DocumentSettings) {}

  catalog(): Promise<Catalog> {
    const url = requireSetting(this.settings.mongoUrl, "HARVESTER_MONGO_URL", "documents");
    return (this.opened.catalog ??= import("../../documents/catalog/catalog.js").then(
      ({ Catalog }) => new Catalog(url),
    ));
  }

  index(): Promise<SearchIndex> {
    const search = requireSetting(this.settings.search, "HARVESTER_ELASTICSEARCH_URL", "search");
    return (this.opened.index ??= import("../../documents/search/search-index.js").then(
      ({ SearchIndex }) => new SearchIndex(search),
    ));
  }

  auditTrail(): Promise<AuditTrail> {
    const url = requireSetting(this.settings.mongoUrl, "HARVESTER_MONGO_URL", "the audit");
    return (this.opened.trail ??= import("../../documents/audit/trail.js").then(
      ({ AuditTrail }) => new AuditTrail(url),
    ));
  }

  /** Moves the audit's new entries into MongoDB in a while, so that a list finds few waiting in the store. */
  fileAuditSoon(store: ObjectStore, log: Logger): void {
    if (!this.settings.mongoUrl) return;
    const file = (): void =>
      void this.auditTrail()
        .then((trail) => trail.fileWaiting(store))
        .catch((error: unknown) => log.warn({ failure: messageOf(error) }, "audit.delayed"))
        .finally(() => (this.filing = undefined));
    this.filing ??= setTimeout(file, FILE_AUDIT_AFTER_MS).unref();
  }

  async close(): Promise<void> {
    clearTimeout(this.filing);
    await Promise.allSettled(Object.values(this.opened).map(async (server) => (await server).close()));
  }
}
