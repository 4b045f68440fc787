import { Catalog } from "../../documents/catalog/catalog.js";
import { fillIndex } from "../../documents/search/indexer.js";
import { search as searchIndex, type SearchOptions } from "../../documents/search/search.js";
import { SearchIndex } from "../../documents/search/search-index.js";
import { snippetParts } from "../../lib/snippet.js";
import { plural } from "../../lib/words.js";
import { readSettings, requireSetting, type Settings } from "../../schema/settings/settings.js";
import { withStore } from "../inputs.js";
import { EXIT, printable, say, sayJson, warn } from "../terminal.js";

function indexOf({ documents }: Settings): SearchIndex {
  return new SearchIndex(requireSetting(documents.search, "HARVESTER_ELASTICSEARCH_URL", "search"));
}

export async function search(
  words: string[],
  { json, pipeline, ...options }: SearchOptions & { json?: boolean; pipeline?: string },
): Promise<void> {
  const index = indexOf(readSettings(process.env));
  // The shell has taken the quotes off a phrase among several words.
  const query = words.map((word) => (words.length > 1 && /^[^"]*\s[^"]*$/.test(word) ? `"${word}"` : word)).join(" ");
  const result = await searchIndex(index, query, {
    ...options,
    pipelines: pipeline === undefined ? undefined : [pipeline],
  }).finally(() => index.close());
  if (json) return sayJson(result);
  const [bold, plain] = process.stdout.isTTY ? ["\x1b[1m", "\x1b[22m"] : ["[", "]"];
  for (const { id, pipeline, file_name, snippets, snippet_pages } of result.hits) {
    say(`${pipeline}  ${file_name}  ${id}`);
    for (const [i, snippet] of snippets.entries()) {
      const parts = snippetParts(snippet).map(printable);
      const text = parts.map((part, n) => (n % 2 ? bold + part + plain : part)).join("");
      process.stdout.write(`    ${snippet_pages[i] === null ? "" : `page ${snippet_pages[i]}: `}${text}\n`);
    }
  }
  const types = Object.entries(result.types).map(([type, count]) => `${count} ${type}`);
  say(plural(result.total, "document") + (types.length > 0 ? `; by type: ${types.join(", ")}` : ""));
  if (result.next && result.total > result.hits.length) say(`For more, add --after ${result.next}`);
}

export function reindex(): Promise<void> {
  return withStore(async (store, settings) => {
    const catalog = new Catalog(requireSetting(settings.documents.mongoUrl, "HARVESTER_MONGO_URL", "reindex"));
    const index = indexOf(settings);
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
