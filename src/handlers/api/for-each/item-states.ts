import { isDeepStrictEqual } from "node:util";
import type { StoredApiItemLine } from "../../../schema/stored/api.js";
import type { ApiPosition, WindowPosition } from "../position.js";

/** What is stored of one item. */
export interface ItemState {
  position: ApiPosition;
  /** Its dedupe index, as encoded lines. */
  rows: string[];
}

function windowPositionOf({ window_end, asked_until, open_starts }: ApiPosition): WindowPosition {
  return { window_end, asked_until, open_starts };
}

/**
 * The items' positions and dedupe indexes, which are the stream's source state. An item whose window is the pipeline's
 * stores none of its own, so that a poll which only moves all windows leaves the state as it is.
 */
export class ItemStates {
  private readonly states = new Map<string, ItemState>();
  /** The positions as they are stored, in JSON. */
  private readonly stored = new Map<string, string>();
  private hasNewRows = false;

  static async load(lines: AsyncIterable<object>, shared: ApiPosition): Promise<ItemStates> {
    const loaded = new ItemStates();
    for await (const line of lines as AsyncIterable<Partial<StoredApiItemLine>>) {
      // The state that a source with no items left behind is of no use.
      if (line.item === undefined) continue;
      if (line.position) loaded.stored.set(line.item, JSON.stringify(line.position));
      loaded.addLine(line as StoredApiItemLine, shared);
    }
    return loaded;
  }

  get ids(): Iterable<string> {
    return this.states.keys();
  }

  get(id: string): ItemState | undefined {
    return this.states.get(id);
  }

  set(id: string, state: ItemState): void {
    this.hasNewRows ||= !isDeepStrictEqual(state.rows, this.states.get(id)?.rows ?? []);
    this.states.set(id, state);
  }

  delete(id: string): void {
    this.states.delete(id);
  }

  /** Takes a line of a state delta, which `linesOf` gave. */
  resume(line: StoredApiItemLine): void {
    this.hasNewRows = true;
    this.addLine(line, {});
  }

  *linesOf(item: string, shared: ApiPosition = {}): Generator<StoredApiItemLine> {
    const { position, rows } = this.states.get(item)!;
    yield { item, position: storedForm(position, shared) };
    for (const some of rows) yield { item, rows: some };
  }

  /** The window position of the item that is furthest on, unless `shared` is further still. */
  leadingWindow(shared: ApiPosition): WindowPosition {
    const rank = ({ window_end = "", asked_until = "" }: WindowPosition): string => window_end + asked_until;
    let leading = shared;
    for (const { position } of this.states.values()) if (rank(position) > rank(leading)) leading = position;
    return windowPositionOf(leading);
  }

  /** The state to store beside the position `shared`. Undefined if that is the stored one. */
  toStore(shared: ApiPosition): Iterable<StoredApiItemLine> | undefined {
    const isAsStored = ([id, { position }]: [string, ItemState]): boolean =>
      this.stored.get(id) === JSON.stringify(storedForm(position, shared));
    const isSame = !this.hasNewRows && this.states.size === this.stored.size && [...this.states].every(isAsStored);
    return isSame ? undefined : this.lines(shared);
  }

  private *lines(shared: ApiPosition): Generator<StoredApiItemLine> {
    for (const id of this.states.keys()) yield* this.linesOf(id, shared);
  }

  private addLine({ item, position, rows }: StoredApiItemLine, shared: ApiPosition): void {
    if (rows !== undefined) this.states.get(item)!.rows.push(rows);
    if (!position) return;
    const window = position.window_end === undefined ? windowPositionOf(shared) : undefined;
    this.states.set(item, { position: { ...position, ...window }, rows: [] });
  }
}

/** The keys are in a fixed order, so that equal positions have equal JSON. What tells of one commit is left out. */
function storedForm(position: ApiPosition, shared: ApiPosition): ApiPosition {
  const { cursor, highest, identities, unfinished, validators, shape } = position;
  const window = windowPositionOf(position);
  const isShared = isDeepStrictEqual(window, windowPositionOf(shared));
  return { cursor, highest, identities, unfinished, validators, shape, ...(isShared ? undefined : window) };
}
