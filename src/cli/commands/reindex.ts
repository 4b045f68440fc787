import { Catalog } from "../../documents/catalog/catalog.js";
import { fillIndex } from "../../documents/search/indexer.js";
import { SearchIndex } from "../../documents/search/search-index.js";
import { plural } from "../../lib/words.js";
import { requireSetting } from "../../schema/settings/settings.js";
import { withStore } from "../inputs.js";
import { EXIT, say, warn } from "../terminal.js";

export function reindex(): Promise<void> {
  return withStore(async (store, settings) => {
    const catalog = new Catalog(requireSetting(settings.documents.mongoUrl, "HARVESTER_MONGO_URL", "reindex"));
    const index = new SearchIndex(requireSetting(settings.documents.search, "HARVESTER_ELASTICSEARCH_URL", "reindex"));
    try {
      await index.rebuild(async (name) => {
        const { indexed, refused } = await fillIndex({ catalog, index, store }, name);
        for (const { file_name, reason } of refused) warn(`${file_name}: ${reason!.message}`);
        if (refused.length > 0) process.exitCode = EXIT.partial;
        say(`${plural(indexed, "document")} indexed`);
      });
    } finally {
      await Promise.all([catalog.close(), index.close()]);
    }
  });
}
