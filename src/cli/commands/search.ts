import { search as searchIndex, type SearchOptions, type SearchResult } from "../../documents/search/search.js";
import { SearchIndex } from "../../documents/search/search-index.js";
import { snippetParts } from "../../lib/snippet.js";
import { plural } from "../../lib/words.js";
import { readSettings, requireSetting } from "../../schema/settings/settings.js";
import { printable, say, sayJson } from "../terminal.js";

const COUNTS_SHOWN = 10;

export async function search(
  words: string[],
  { json, pipeline, ...options }: SearchOptions & { json?: boolean; pipeline?: string },
): Promise<void> {
  const { documents } = readSettings(process.env);
  const index = new SearchIndex(requireSetting(documents.search, "HARVESTER_ELASTICSEARCH_URL", "search"));
  // The shell has taken the quotes off a phrase among several words.
  const query = words.map((word) => (words.length > 1 && /^[^"]*\s[^"]*$/.test(word) ? `"${word}"` : word)).join(" ");
  const result = await searchIndex(index, query, {
    ...options,
    pipelines: pipeline === undefined ? undefined : [pipeline],
  }).finally(() => index.close());
  return json ? sayJson(result) : printResult(result);
}

function printResult(result: SearchResult): void {
  const { total, hits, match, suggestion, next } = result;
  const [bold, plain] = process.stdout.isTTY ? ["\x1b[1m", "\x1b[22m"] : ["[", "]"];
  if (match === "some") say("No document has every word. These have some:");
  for (const { id, pipeline, file_name, date, tags, partial, snippets, snippet_pages } of hits) {
    const marks = [...tags.map((tag) => `#${tag}`), ...(partial ? ["(partly read)"] : [])];
    say([pipeline, file_name, id, date.slice(0, 10), ...marks].join("  "));
    for (const [i, snippet] of snippets.entries()) {
      const parts = snippetParts(snippet).map(printable);
      const text = parts.map((part, n) => (n % 2 ? bold + part + plain : part)).join("");
      process.stdout.write(`    ${snippet_pages[i] === null ? "" : `page ${snippet_pages[i]}: `}${text}\n`);
    }
  }
  const types = listed(result.types);
  say(plural(total, "document") + (types && `; by type: ${types}`));
  for (const [name, counts] of Object.entries({
    tag: result.tags,
    language: result.languages,
    year: Object.fromEntries(Object.entries(result.years).map(([year, count]) => [`in ${year}`, count])),
    pipeline: result.pipelines,
  })) {
    if (Object.keys(counts).length > 1) say(`By ${name}: ${listed(counts)}`);
  }
  if (suggestion !== undefined) say(`Did you mean: ${suggestion}`);
  if (next && total > hits.length) say(`For more, add --after ${next}`);
}

function listed(counts: Record<string, number>): string {
  const commonest = Object.entries(counts).sort(([, a], [, b]) => b - a);
  return commonest
    .slice(0, COUNTS_SHOWN)
    .map(([value, count]) => `${count} ${value}`)
    .join(", ");
}
