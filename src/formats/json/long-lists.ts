import { MIB } from "../../lib/limits.js";
import { TextList } from "../text-list.js";
import { JsonCursor } from "./cursor.js";
import { withNormalKeys } from "./normal-keys.js";
import { type JsonObject, type JsonTree, parseTree } from "./tree.js";

// A tree of many small values takes up to a hundred times the memory of their JSON. So a long list of them stays text.

/** Like `parseTree`, but each list of more than a megabyte inside the record, whose items are smaller, is one leaf. */
export function parseAroundLongLists(json: string): JsonTree {
  return json.length <= MIB || !json.startsWith("{") ? parseTree(json) : parse(withNormalKeys(Buffer.from(json)));
}

export function isLongList(leaf: string): boolean {
  return leaf.startsWith("[");
}

/** Parses a long list's items one at a time, and gives the list of the texts that `write` makes of them. */
export function mapLongList(list: string, write: (item: JsonTree) => string): string {
  const cursor = new JsonCursor(Buffer.from(list));
  const texts = new TextList(",");
  cursor.eachItem(() => {
    const start = cursor.at;
    cursor.skip();
    texts.add(write(parseTree(cursor.json.toString("utf8", start, cursor.at))));
  });
  return `[${texts.toString()}]`;
}

function parse(json: Buffer): JsonTree {
  const cursor = new JsonCursor(json);
  if (json.length <= MIB) return parseTree(json.toString());
  if (cursor.isLeaf) return json.toString();
  if (cursor.isObject) {
    const object: JsonObject = new Map();
    cursor.eachMember((key) => object.set(key, parse(cursor.take())));
    return object;
  }
  if (hasOnlySmallItems(json)) return json.toString();
  const items: JsonTree[] = [];
  cursor.eachItem(() => items.push(parse(cursor.take())));
  return items;
}

function hasOnlySmallItems(list: Buffer): boolean {
  const cursor = new JsonCursor(list);
  let longest = 0;
  cursor.eachItem(() => {
    const start = cursor.at;
    cursor.skip();
    longest = Math.max(longest, cursor.at - start);
  });
  return longest < MIB / 2;
}
