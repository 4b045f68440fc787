import { randomUUID } from "node:crypto";
import type { Client, estypes } from "@elastic/elasticsearch";
import pRetry from "p-retry";
import {
  BULK_PATH,
  incomplete,
  openElasticsearch,
  searchFailure,
  statusOf,
  TOO_LARGE,
} from "../../clients/elasticsearch.js";
import { Outage } from "../../clients/outage.js";
import { MIB } from "../../lib/limits.js";
import { HarvesterError } from "../../lib/problem.js";
import type { SearchSettings } from "../../schema/settings/settings.js";
import { INDEX_FORMAT, indexDefinition } from "./index-definition.js";
import type { LanguageKey } from "./languages.js";

/** An entry to write, or with no `json` to remove. */
export interface IndexChange {
  id: string;
  revision: number;
  json?: string;
}

export interface IndexOverview {
  documents: number;
  /** The languages that the index has text in, the commonest first. */
  languages: LanguageKey[];
}

type BulkItems = estypes.BulkResponse["items"];

/** Servers refuse a request above 100 MB. */
export const MAX_ENTRY_BYTES = 90 * MIB;

/**
 * Searches use the alias `alias`. Writes go to every index under the alias `targets`: one index, or two during a
 * rebuild.
 */
export class SearchIndex {
  private readonly closing = new AbortController();
  private readonly client: Client;
  private readonly alias: string;
  private readonly targets: string;

  constructor(
    settings: SearchSettings,
    private readonly attempt: <T>(action: () => Promise<T>) => Promise<T> = (action) => action(),
  ) {
    this.client = openElasticsearch(settings, this.closing.signal);
    this.alias = settings.index;
    this.targets = `${settings.index}-targets`;
  }

  async describe(): Promise<string> {
    const { version } = await this.call(() => this.client.info());
    return `${"distribution" in version ? "OpenSearch" : "Elasticsearch"} ${version.number}`;
  }

  /**
   * Makes and fills the index if there is none, or if it has an earlier format. Searches get the new index last, so they
   * never find it half full, and an earlier one answers until then.
   */
  async ensure(fill?: (index: string) => Promise<unknown>): Promise<void> {
    if (await this.isCurrent()) return;
    // The name is fixed, so that two runs make the same one.
    const index = `${this.alias}-format-${INDEX_FORMAT}`;
    try {
      await this.build(index, fill);
    } catch (error) {
      // A reindex may have finished first, and removed this index.
      if (!(await this.isCurrent())) throw error;
    }
  }

  /**
   * Bulk-writes the changes, and returns the reason for each refused entry, by id. A version conflict is not a refusal:
   * the index has a newer revision.
   */
  write(changes: IndexChange[], only?: string): Promise<Map<string, string>> {
    return this.call(async () => {
      const refusals = new Map<string, string>();
      const indices = only ? [only] : await this.indicesOf(this.targets);
      if (indices.length === 0)
        throw new HarvesterError(
          "INDEX_MISSING",
          `The index ${this.alias} was removed during the run`,
          "Run `harvester reindex`.",
        );
      try {
        for (const index of indices) await this.writeBulk(index, changes, refusals);
      } catch (error) {
        // An index that is being filled does not come back once another has been swapped in.
        throw only && String(error).includes("index_not_found") ? overtaken() : error;
      }
      return refusals;
    });
  }

  /** Makes what was written searchable now. */
  async refresh(index = this.targets): Promise<void> {
    await this.call(() => this.client.indices.refresh({ index }));
  }

  /** Undefined while there is no index. */
  search<T>(request: estypes.SearchRequest): Promise<estypes.SearchResponse<T> | undefined> {
    const ask = (): Promise<estypes.SearchResponse<T>> =>
      this.client.search<T>({ index: this.alias, allow_partial_search_results: false, ...request });
    // A search fails if a rebuild removes its index under it. A moment later the alias leads to the new one.
    const shouldRetry = ({ error }: { error: Error }): boolean => {
      const status = statusOf(error) ?? 0;
      if (status === 400) return error.message.includes("Analyzer is closed");
      return status >= 500 || (status === 404 && !error.message.includes(`[${this.alias}]`));
    };
    return this.call(() => pRetry(ask, { shouldRetry, retries: 6, minTimeout: 50 }).catch(unlessMissing));
  }

  /** For each query, whether any document matches it. */
  async areFound(queries: estypes.QueryDslQueryContainer[]): Promise<boolean[]> {
    if (queries.length === 0) return [];
    const searches = queries.flatMap((query) => [{}, { query, size: 0, terminate_after: 1 }]);
    const { responses } = await this.call(() => this.client.msearch({ index: this.alias, searches }));
    return responses.map((response) => "hits" in response && totalOf(response) > 0);
  }

  /** The server caches the answer until the next write. */
  async overview(): Promise<IndexOverview> {
    const aggs = { forms: { terms: { field: "forms", size: 100 } } };
    const reply = await this.search({ size: 0, track_total_hits: true, aggs });
    const forms = reply?.aggregations?.forms as { buckets: { key: LanguageKey }[] } | undefined;
    return { documents: totalOf(reply), languages: forms?.buckets.map(({ key }) => key) ?? [] };
  }

  /** False if searches have no index, or one of an earlier format. */
  async isCurrent(): Promise<boolean> {
    const request = { index: this.alias, filter_path: "*.mappings._meta,*.mappings.dynamic" };
    const found = await this.call(() => this.client.indices.getMapping(request).catch(unlessMissing));
    return Object.values(found ?? {}).some(({ mappings }) => Number(mappings._meta?.format) >= INDEX_FORMAT);
  }

  rebuild(fill: (index: string) => Promise<void>): Promise<void> {
    return this.build(`${this.alias}-${randomUUID().slice(0, 8)}`, fill);
  }

  close(): Promise<void> {
    this.closing.abort();
    return this.client.close();
  }

  /** Fills a new index while runs write to both, and then swaps it in, in one step. */
  private async build(index: string, fill?: (index: string) => Promise<unknown>): Promise<void> {
    const { client, alias, targets } = this;
    await this.call(() => this.create(index));
    await fill?.(index);
    await this.refresh(index);
    await this.call(async () => {
      const current = await this.indicesOf(targets);
      if (!current.includes(index)) throw overtaken();
      const removals = current.filter((other) => other !== index).map((other) => ({ remove_index: { index: other } }));
      await client.indices.updateAliases({ actions: [{ add: { index, alias } }, ...removals] });
    });
  }

  /** Adds the refused entries to `refusals`. A bulk that is too large for the server is sent again in halves. */
  private async writeBulk(index: string, changes: IndexChange[], refusals: Map<string, string>): Promise<void> {
    const items = await this.sendBulk(index, changes).catch((error: unknown) => {
      // A lone removal is tiny, and to skip it would leave its document searchable.
      const isLoneRemoval = changes.length === 1 && changes[0]!.json === undefined;
      if (statusOf(error) !== TOO_LARGE || isLoneRemoval) throw error;
      return undefined;
    });
    if (items) return noteRefusals(items, refusals);
    if (changes.length > 1) {
      const half = Math.ceil(changes.length / 2);
      await this.writeBulk(index, changes.slice(0, half), refusals);
      await this.writeBulk(index, changes.slice(half), refusals);
      return;
    }
    for (const { id, json } of changes) {
      const bytes = Buffer.byteLength(json!);
      refusals.set(id, `its entry of ${bytes} bytes is above the search server's limit for a request (HTTP 413)`);
    }
  }

  private async sendBulk(index: string, changes: IndexChange[]): Promise<BulkItems> {
    const lines = changes.map(({ id, revision, json }) => {
      const target = { _index: writeAlias(index), _id: id, version: revision, version_type: "external_gte" };
      return json === undefined
        ? `${JSON.stringify({ delete: target })}\n`
        : `${JSON.stringify({ index: target })}\n${json}\n`;
    });
    const request = { method: "POST", path: BULK_PATH, querystring: { require_alias: true }, bulkBody: lines.join("") };
    const { items } = await this.client.transport.request<estypes.BulkResponse>(request, {
      headers: { "content-type": "application/x-ndjson" },
    });
    if (items?.length !== changes.length) throw incomplete();
    return items;
  }

  /** Does nothing if the index exists. */
  private async create(index: string): Promise<void> {
    const aliases = { [this.targets]: {}, [writeAlias(index)]: {} };
    await this.client.indices.create({ index, aliases, ...indexDefinition() }).catch((error: unknown) => {
      if (!String(error).includes("resource_already_exists")) throw error;
    });
  }

  private async indicesOf(name: string): Promise<string[]> {
    return Object.keys((await this.client.indices.getAlias({ name }).catch(unlessMissing)) ?? {});
  }

  private call<T>(action: () => Promise<T>): Promise<T> {
    return this.attempt(() => action().catch((error: unknown) => Promise.reject(searchFailure(error) as Error)));
  }
}

export function totalOf(reply: Pick<estypes.SearchResponse, "hits"> | undefined): number {
  return (reply?.hits.total as estypes.SearchTotalHits | undefined)?.value ?? 0;
}

/**
 * The alias that writes go through. A direct write to an index that was just removed would recreate it; a write with
 * `require_alias` fails instead.
 */
function writeAlias(index: string): string {
  return `${index}-write`;
}

function overtaken(): HarvesterError {
  return new HarvesterError(
    "INDEX_MISSING",
    "Another reindex finished first",
    "Its index is in use. Nothing needs doing.",
  );
}

function noteRefusals(items: BulkItems, refusals: Map<string, string>): void {
  for (const { _id, status, error } of items.map((item) => (item.index ?? item.delete)!)) {
    if (!error || status === 409) continue;
    // Only a 400 is the entry's own fault. A full disk, for one, blocks writes with a 403 or a 429.
    if (status !== 400) throw new Outage("Elasticsearch", `${error.type}: ${error.reason}`, "the cluster's health");
    refusals.set(_id!, String(error.reason ?? error.type).slice(0, 300));
  }
}

function unlessMissing(error: unknown): undefined {
  if (statusOf(error) === 404) return undefined;
  throw error;
}
