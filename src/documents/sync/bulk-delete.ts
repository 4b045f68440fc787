import { UsageError } from "../../lib/problem.js";
import { formatCount, plural } from "../../lib/words.js";
import type { MatchedFiles } from "../../schema/rest/documents.js";
import type { SourceIndex } from "../../storage/log/source-index.js";
import type { ObjectStore } from "../../storage/stores/store.js";
import type { Catalog } from "../catalog/catalog.js";
import { LabelStore } from "../catalog/label-store.js";
import type { DocumentRecord } from "../catalog/record.js";
import type { SearchFilters } from "../search/filters.js";
import { search } from "../search/search.js";
import type { SearchIndex } from "../search/search-index.js";
import { type Deletion, deletionOf } from "./requests.js";
import { documentIdOf } from "./sources.js";

export interface BulkDelete {
  pipeline: string;
  query: string;
  filters: Omit<SearchFilters, "pipelines">;
  /** Also takes an archive or an e-mail of which only a part matches. */
  wholeFiles?: boolean;
}

export interface Selection {
  /** What to tell the user. Its names are the redacted ones. */
  impact: MatchedFiles;
  files: (Deletion & { id: string })[];
}

interface Parts {
  catalog: Catalog;
  index: SearchIndex;
  store: ObjectStore;
  sources: () => Promise<SourceIndex>;
}

/** The most documents that one bulk delete may match. */
const MAX_MATCHES = 100_000;
/** By date, since scores change while documents are indexed, which would shuffle the pages. */
const EVERY_MATCH = { match: "all", sort: "date", snippets: false, limit: 1000 } as const;
/** How many files of each kind the impact names. */
const MAX_LISTED = 1000;

/** Finds the source files that a bulk delete takes, and changes nothing. */
export async function selectMatching(order: BulkDelete, { catalog, index, store, sources }: Parts): Promise<Selection> {
  // The index may still match these files by a tag that has been removed.
  const seen = (await catalog.lastClaim(order.pipeline))?.label_versions ?? {};
  const relabelled = await new LabelStore(store, order.pipeline).changedSince(seen);
  const changing = new Set<string>();
  for await (const records of catalog.find({ pipeline: order.pipeline, due: "reindex" }))
    for (const { root } of records) changing.add(root);

  const matches = new Map<string, number>();
  for await (const records of catalog.withIds(await matchingIds(order, index)))
    for (const { root } of records) matches.set(root, (matches.get(root) ?? 0) + 1);
  const sizes = await catalog.countByRoot([...matches.keys()]);
  const deletions = new Map<string, Deletion>();
  let waiting = 0;
  for (const source of (await sources()).values()) {
    const id = documentIdOf(order.pipeline, source);
    if (id === undefined || !matches.has(id)) continue;
    if (relabelled.has(source.name) || changing.has(id)) waiting++;
    else deletions.set(id, deletionOf(source));
  }

  const taken: MatchedFiles["deleted"] = [];
  const spared: MatchedFiles["spared"] = [];
  const describe = ({ _id, file_name }: DocumentRecord): (typeof taken)[number] => ({
    id: _id,
    file_name,
    documents: sizes.get(_id) ?? 0,
    matching: matches.get(_id)!,
  });
  for await (const records of catalog.withIds([...deletions.keys()]))
    for (const file of records.map(describe))
      (order.wholeFiles || file.matching === file.documents ? taken : spared).push(file);
  return { impact: impactOf(taken, spared, waiting), files: taken.map(({ id }) => ({ id, ...deletions.get(id)! })) };
}

async function matchingIds({ pipeline, query, filters }: BulkDelete, index: SearchIndex): Promise<string[]> {
  const given = Object.values(filters).flat();
  if (given.includes("")) throw new UsageError("USAGE", "A filter is empty", "Give it a value, or leave it out.");
  if (/^[\s*]*$/.test(query) && !given.some(Boolean)) {
    const hint = "Give words or a filter. To delete all that a pipeline has stored, purge it.";
    throw new UsageError("USAGE", "An empty query would match every document", hint);
  }
  const ids = new Set<string>();
  let after: string | undefined;
  do {
    const page = await search(index, query, { ...filters, ...EVERY_MATCH, pipelines: [pipeline], after });
    if (page.total > MAX_MATCHES) {
      const message = `${formatCount(page.total)} documents match, and one delete takes up to ${formatCount(MAX_MATCHES)}`;
      throw new UsageError("USAGE", message, "Delete them in parts, such as by date.");
    }
    for (const { id } of page.hits) ids.add(id);
    after = page.next;
  } while (after !== undefined);
  return [...ids];
}

function impactOf(deleted: MatchedFiles["deleted"], spared: MatchedFiles["spared"], waiting: number): MatchedFiles {
  const documents = deleted.reduce((sum, file) => sum + file.documents, 0);
  const unmatched = deleted.reduce((sum, file) => sum + file.documents - file.matching, 0);
  const effects = [`This deletes ${plural(deleted.length, "file")} with ${plural(documents, "document")}.`];
  if (unmatched > 0) effects.push(`Among them: ${plural(unmatched, "document")} that the query does not match.`);
  if (spared.length > 0) effects.push(`It spares ${plural(spared.length, "file")} of which only a part matches.`);
  if (waiting > 0)
    effects.push(`It leaves ${plural(waiting, "file")} with changed tags or fields, until a run has indexed those.`);
  const listed = (files: typeof deleted): typeof deleted =>
    files.sort((a, b) => (a.file_name < b.file_name ? -1 : 1)).slice(0, MAX_LISTED);
  const counts = { files: deleted.length, documents, spared_files: spared.length };
  return { ...counts, effects, deleted: listed(deleted), spared: listed(spared) };
}
