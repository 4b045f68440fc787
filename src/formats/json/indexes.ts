import { EACH, type Index, indexedKey } from "../../lib/path.js";
import { JsonCursor } from "./cursor.js";

/**
 * Calls `visit` at each value that a key with indexes, such as `tags[0]`, names in the current value, and moves past
 * that. False, with the cursor unmoved, if the key is to be looked up as any other.
 */
export function visitIndexed(cursor: JsonCursor, key: string | undefined, visit: () => void): boolean {
  const indexed = key === undefined ? undefined : indexedKey(key);
  if (!indexed) return false;
  const { name, indexes } = indexed;
  if (name === undefined) {
    if (!cursor.isArray) return false;
    visitItems(cursor, indexes, visit);
    return true;
  }
  if (!cursor.isObject || hasKey(new JsonCursor(cursor.json, cursor.at), key!)) return false;
  cursor.eachMember((member) => {
    if (member === name) visitItems(cursor, indexesFor(cursor.isArray, indexes), visit);
  });
  return true;
}

/** XML cannot tell a list of one from a lone element, so a member that is no list is its own first item. */
export function indexesFor(isList: boolean, indexes: Index[]): Index[] {
  return !isList && indexes[0] === 0 ? indexes.slice(1) : indexes;
}

function visitItems(cursor: JsonCursor, [index, ...rest]: Index[], visit: () => void): void {
  if (index === undefined) return visit();
  if (!cursor.isArray) return;
  cursor.eachItem((position) => {
    if (index === EACH || index === position) visitItems(cursor, rest, visit);
  });
}

function hasKey(object: JsonCursor, wanted: string): boolean {
  let isFound = false;
  object.eachMember((key) => (isFound ||= key === wanted));
  return isFound;
}
