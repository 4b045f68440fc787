import { quote } from "../../lib/words.js";

/** A string, number, boolean or null, as its JSON text: nothing is rounded or escaped anew. */
export type JsonLeaf = string;
/** A map keeps keys in their order, and `__proto__` is a key like any other. */
export type JsonObject = Map<string, JsonTree>;
export type JsonTree = JsonLeaf | JsonTree[] | JsonObject;

export class RepeatedKey extends Error {
  constructor(readonly key: string) {
    super(`it has the key ${quote(key)} twice, with different values`);
  }
}

/** Parses compact JSON that has been checked. Throws `RepeatedKey` rather than choose between two values. */
export function parseTree(json: string): JsonTree {
  let at = 0;
  function leaf(): string {
    const start = at;
    if (json[at] === '"') {
      for (at++; json[at] !== '"'; at++) if (json[at] === "\\") at++;
      at++;
    } else {
      while (at < json.length && json[at] !== "," && json[at] !== "}" && json[at] !== "]") at++;
    }
    return json.slice(start, at);
  }
  function each(closer: string, read: () => void): void {
    if (json[++at] === closer) at++;
    else
      do read();
      while (json[at++] === ",");
  }
  function value(): JsonTree {
    if (json[at] === "[") {
      const items: JsonTree[] = [];
      each("]", () => items.push(value()));
      return items;
    }
    if (json[at] !== "{") return leaf();
    const object: JsonObject = new Map();
    each("}", () => {
      const key = textOf(leaf());
      at++;
      const earlier = object.get(key);
      const now = value();
      if (earlier !== undefined && stringifyTree(earlier) !== stringifyTree(now)) throw new RepeatedKey(key);
      object.set(key, now);
    });
    return object;
  }
  return value();
}

export function stringifyTree(tree: JsonTree): string {
  if (typeof tree === "string") return tree;
  if (Array.isArray(tree)) return `[${tree.map(stringifyTree).join(",")}]`;
  let members = "";
  for (const [key, value] of tree) members += `,${JSON.stringify(key)}:${stringifyTree(value)}`;
  return `{${members.slice(1)}}`;
}

/** A string's text, or any other leaf as it is written. */
export function textOf(leaf: JsonLeaf): string {
  if (leaf[0] !== '"') return leaf;
  return leaf.includes("\\") ? (JSON.parse(leaf) as string) : leaf.slice(1, -1);
}
