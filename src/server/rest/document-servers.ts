import type { Catalog } from "../../documents/catalog/catalog.js";
import type { SearchIndex } from "../../documents/search/search-index.js";
import { type DocumentSettings, requireSetting } from "../../schema/settings/settings.js";

/** MongoDB and the index, opened when a request first needs them. */
export class DocumentServers {
  private opened: { catalog?: Promise<Catalog>; index?: Promise<SearchIndex> } = {};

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

  async close(): Promise<void> {
    await Promise.allSettled(Object.values(this.opened).map(async (server) => (await server).close()));
  }
}
