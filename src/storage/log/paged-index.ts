import { randomBytes } from "node:crypto";
import type { PageRef, StoredIndex } from "../../schema/stored/checkpoint.js";

export const PAGE_ITEMS = 256;

export interface ItemShape<Item> {
  keyOf(item: Item): string;
  /** The commits that added the item's files. Never empty. */
  commitsOf(item: Item): number[];
}

export interface Page<Item> {
  ref: PageRef;
  items: Item[];
}

/** The pages to write at a checkpoint, and those that they take the place of. */
export interface Cut<Item> {
  written: Page<Item>[];
  dropped: PageRef[];
}

/**
 * A keyed collection whose older items lie in immutable pages, which are loaded only when they are needed. It does no
 * I/O. An item may be replaced or deleted only while its page is loaded, so a page that is not loaded is up to date.
 */
export class PagedIndex<Item> {
  private pages: PageRef[] = [];
  /** The items that are in no page. */
  private recent = new Map<string, Item>();
  /** The items of the loaded pages. */
  private paged = new Map<string, { item: Item; page: PageRef }>();
  private loaded = new Set<PageRef>();
  /** The loaded pages that have lost an item. */
  private changed = new Set<PageRef>();
  /** Whether a page has been given up whole since the last cut. */
  private wasCleared = false;

  constructor(
    /** Goes into the names of its pages. */
    private readonly kind: string,
    private readonly shape: ItemShape<Item>,
    stored?: StoredIndex<Item>,
  ) {
    this.pages = stored?.pages ?? [];
    for (const item of stored?.recent ?? []) this.set(item);
  }

  get unloadedPages(): PageRef[] {
    return this.pages.filter((page) => !this.loaded.has(page));
  }

  get isWhole(): boolean {
    return this.loaded.size === this.pages.length;
  }

  get recentCount(): number {
    return this.recent.size;
  }

  /** Whether the last checkpoint names a page that is out of date. */
  get hasStalePages(): boolean {
    return this.changed.size > 0 || this.wasCleared;
  }

  /** Looks only among the recent items and the loaded pages. */
  get(key: string): Item | undefined {
    return this.recent.get(key) ?? this.paged.get(key)?.item;
  }

  /** The recent items, after those of the loaded pages. */
  *values(): Generator<Item> {
    for (const { item } of this.paged.values()) yield item;
    yield* this.recent.values();
  }

  set(item: Item): void {
    const key = this.shape.keyOf(item);
    this.takeOutOfPage(key);
    this.recent.set(key, item);
  }

  delete(key: string): void {
    this.takeOutOfPage(key);
    this.recent.delete(key);
  }

  clear(): void {
    this.wasCleared ||= this.pages.length > 0;
    this.pages = [];
    for (const collection of [this.recent, this.paged, this.loaded, this.changed]) collection.clear();
  }

  load({ ref, items }: Page<Item>): void {
    this.loaded.add(ref);
    for (const item of items) this.paged.set(this.shape.keyOf(item), { item, page: ref });
  }

  /** Frees the memory of the pages that can be loaded again. */
  unload(): void {
    for (const [key, { page }] of this.paged) if (!this.changed.has(page)) this.paged.delete(key);
    this.loaded = new Set(this.changed);
  }

  /** Takes over the content of an index that was built anew. */
  adopt(other: PagedIndex<Item>): void {
    this.clear();
    this.pages = other.pages;
    this.recent = other.recent;
    this.paged = other.paged;
    this.loaded = other.loaded;
    this.changed = other.changed;
  }

  /** Plans the pages for a checkpoint at log entry `head`. Nothing changes until `applyCut`. */
  planCut(head: number): Cut<Item> {
    const rests = new Map([...this.changed].map((page): [PageRef, Item[]] => [page, []]));
    if (rests.size > 0) {
      for (const { item, page } of this.paged.values()) rests.get(page)?.push(item);
    }
    const groups = [...rests.values()].filter((items) => items.length > 0);

    const firstCommit = (item: Item): number => this.shape.commitsOf(item)[0]!;
    const recent = [...this.recent.values()].sort((a, b) => firstCommit(a) - firstCommit(b));
    for (let start = 0; start + PAGE_ITEMS <= recent.length; start += PAGE_ITEMS)
      groups.push(recent.slice(start, start + PAGE_ITEMS));

    const written = groups.map((items): Page<Item> => {
      const commits = items.flatMap((item) => this.shape.commitsOf(item)).sort((a, b) => a - b);
      const name = `${head}.${this.kind}.${randomBytes(4).toString("hex")}`;
      return { ref: [name, commits[0]!, commits.at(-1)!], items };
    });
    return { written, dropped: [...this.changed] };
  }

  /** Call this once the cut's pages are stored. They stay loaded if `keepsLoaded` is set. */
  applyCut({ written, dropped }: Cut<Item>, keepsLoaded: boolean): void {
    for (const page of dropped) this.loaded.delete(page);
    this.pages = [...this.pages.filter((page) => !this.changed.has(page)), ...written.map(({ ref }) => ref)];
    this.changed.clear();
    this.wasCleared = false;
    for (const page of written) {
      for (const item of page.items) {
        const key = this.shape.keyOf(item);
        this.recent.delete(key);
        this.paged.delete(key);
      }
      if (keepsLoaded) this.load(page);
    }
  }

  /** Valid only right after `applyCut`, or if no page has changed. */
  toStored(): StoredIndex<Item> {
    return { pages: this.pages, recent: [...this.recent.values()] };
  }

  private takeOutOfPage(key: string): void {
    const page = this.paged.get(key)?.page;
    if (!page) return;
    this.paged.delete(key);
    this.changed.add(page);
  }
}

/** The log entry at which a page was written. No item in it was changed later. */
export function writtenAt([name]: PageRef): number {
  return Number.parseInt(name, 10);
}

export function covers([, first, last]: PageRef, commit: number): boolean {
  return first <= commit && commit <= last;
}
