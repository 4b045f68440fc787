import { EACH, type Index, indexedKey, pathKeys } from "../../lib/path.js";
import { OutputBuffer } from "../../workers/output-buffer.js";
import { JsonCursor } from "./cursor.js";
import { indexesFor } from "./indexes.js";

export interface Selection {
  /** Whether a path ends here, which keeps everything below. */
  whole: boolean;
  found: boolean;
  children: Map<string, Selection>;
}

/** A selection, and the indexes that still lead from the current value to where it applies. */
interface Route {
  selection: Selection;
  indexes: Index[];
  /** Whether it has come through a list, from which its keys such as `[0]` have chosen already. */
  isInList?: boolean;
}

export interface Selector {
  /** Takes a record with normal keys. Undefined for a record that is a single value. */
  select(record: Buffer): Buffer | undefined;
  /** The fields that no record so far has had. */
  unmatched(): string[];
}

const newSelection = (): Selection => ({ whole: false, found: false, children: new Map() });

/** The fields as a tree of keys, and the node at which each field ends. */
function selectionOf(fields: string[]): { root: Selection; ends: Selection[] } {
  const root = newSelection();
  const ends = fields.map((field) => {
    let selection = root;
    for (const key of pathKeys(field)) {
      if (!selection.children.has(key)) selection.children.set(key, newSelection());
      selection = selection.children.get(key)!;
    }
    selection.whole = true;
    return selection;
  });
  return { root, ends };
}

/** For comparing records by their fields. A list from which an index chooses counts whole. */
export function comparedSelectionOf(fields: string[]): Selection {
  const widen = (selection: Selection): void => {
    for (const [key, child] of [...selection.children]) {
      widen(child);
      const indexed = indexedKey(key);
      if (indexed?.name !== undefined) selection.children.set(indexed.name, { ...newSelection(), whole: true });
      else if (indexed) selection.whole = true;
    }
  };
  const { root } = selectionOf(fields);
  widen(root);
  return root;
}

/**
 * Keeps the chosen fields with their nesting. A path goes through arrays with or without `[]`. An element that an index
 * chooses keeps that index, with null in the places before it.
 */
export function selectorOf(fields: string[]): Selector {
  const { root, ends } = selectionOf(fields);
  return {
    select(record) {
      const cursor = new JsonCursor(record);
      if (cursor.isLeaf) return undefined;
      const out = new OutputBuffer();
      out.reserve(record.length);
      write(cursor, [{ selection: root, indexes: [] }], out);
      return out.contents();
    },
    unmatched: () => fields.filter((_, index) => !ends[index]!.found),
  };
}

/** Returns false, having written nothing, if the value is a leaf where the paths go on. */
function write(cursor: JsonCursor, routes: Route[], out: OutputBuffer): boolean {
  const start = cursor.at;
  const outputStart = out.length;
  let isWhole = false;
  let goesOn = false;
  for (const { selection, indexes } of routes) {
    selection.found ||= indexes.length === 0;
    isWhole ||= indexes.length === 0 && selection.whole;
    goesOn ||= indexes.length > 0 || selection.children.size > 0;
  }
  // The paths below a whole value are walked too, to see whether they are found.
  if (goesOn) {
    if (cursor.isArray) writeItems(cursor, routes.flatMap(routesIntoList), out);
    else if (cursor.isObject) writeMembers(cursor, routes, out);
    else if (cursor.isNull) out.write("null");
    if (!isWhole) return out.length > outputStart;
    out.length = outputStart;
    cursor.at = start;
  }
  out.add(cursor.take());
  return true;
}

/** A route that meets a list, as routes that each start with an index. */
function routesIntoList(route: Route): Route[] {
  if (route.indexes.length > 0) return [route];
  const { selection, isInList } = route;
  const routes: Route[] = [];
  for (const [key, child] of selection.children) {
    const indexed = isInList ? undefined : indexedKey(key);
    if (indexed && indexed.name === undefined) routes.push({ selection: child, indexes: indexed.indexes });
  }
  if (routes.length < selection.children.size) routes.push({ selection, indexes: [EACH], isInList: true });
  return routes;
}

function writeItems(cursor: JsonCursor, routes: Route[], out: OutputBuffer): void {
  let written = 0;
  out.write("[");
  cursor.eachItem((position) => {
    const own = routes.filter(({ indexes: [index] }) => index === EACH || index === position);
    if (own.length === 0) return;
    out.write(`${written > 0 ? "," : ""}${"null,".repeat(position - written)}`);
    written = position + 1;
    const below = own.map((route) => ({ ...route, indexes: route.indexes.slice(1) }));
    if (!write(cursor, below, out)) out.write("null");
  });
  out.write("]");
}

/** The members come in the order of the fields. */
function writeMembers(cursor: JsonCursor, routes: Route[], out: OutputBuffer): void {
  const children = routes.flatMap(({ selection, indexes }) => (indexes.length === 0 ? [...selection.children] : []));
  const names = new Set(children.flatMap(([key]) => [key, indexedKey(key)?.name]));
  const starts = new Map<string, number>();
  cursor.eachMember((key) => {
    if (names.has(key)) starts.set(key, cursor.at);
  });
  const members = new Map<string, Route[]>();
  for (const [key, selection] of children) {
    const { name, indexes } = starts.has(key) ? { name: key, indexes: [] } : (indexedKey(key) ?? { indexes: [] });
    if (name === undefined || !starts.has(name)) continue;
    const { isArray } = new JsonCursor(cursor.json, starts.get(name));
    members.set(name, [...(members.get(name) ?? []), { selection, indexes: indexesFor(isArray, indexes) }]);
  }
  let separator = "";
  out.write("{");
  for (const [key, below] of members) {
    const before = out.length;
    out.write(`${separator}${JSON.stringify(key)}:`);
    if (write(new JsonCursor(cursor.json, starts.get(key)), below, out)) separator = ",";
    else out.length = before;
  }
  out.write("}");
}
