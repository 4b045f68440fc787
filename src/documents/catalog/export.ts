import type { Filter } from "mongodb";
import type { ObjectStore } from "../../storage/stores/store.js";
import type { Catalog } from "./catalog.js";
import { inOrder } from "./listing.js";
import { type DocumentRecord, shownRecord } from "./record.js";
import { wholeRecord } from "./texts.js";

interface Page {
  /** Null for a format with no pages. */
  page: number | null;
  text: string;
}

/** A line of JSON for each document, in name order. It reads no original, so it holds only what redaction has left. */
export async function* exportLines(
  catalog: Catalog,
  store: ObjectStore,
  filter: Filter<DocumentRecord>,
): AsyncGenerator<string> {
  for await (const records of inOrder(catalog, filter, "name", { withText: true })) {
    for (const stored of records) {
      const { document, trace, fields_key, ...record } = shownRecord(await wholeRecord(store, stored));
      const pages = pagesOf(document?.content ?? "", document?.page_starts ?? []);
      yield `${JSON.stringify({ ...record, pages })}\n`;
    }
  }
}

/** Joined, the pages give the whole text. */
function pagesOf(text: string, starts: number[]): Page[] {
  if (starts.length === 0) return text === "" ? [] : [{ page: null, text }];
  return starts.map((start, i) => ({ page: i + 1, text: text.slice(i === 0 ? 0 : start, starts[i + 1]) }));
}
