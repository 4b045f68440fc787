import { hash } from "node:crypto";
import { unsendable } from "../../../clients/session/request.js";
import { valueIn } from "../../../formats/json/lookup.js";
import { type JsonTree, parseTree, stringifyTree, textOf } from "../../../formats/json/tree.js";
import { quote } from "../../../lib/words.js";
import { SECRET_MEMBER } from "../../../schema/config/http-call.js";
import type { ApiSource } from "../../../schema/sources/api.js";
import { identifyingNames, itemNamesIn, keysOfItemName } from "../../../schema/sources/for-each.js";

export interface Item {
  /** A digest of the values that identify it. Only this is stored, since those values are users' data. */
  id: string;
  /** How messages name it, as in `item "north"`. */
  label: string;
  /** By placeholder: the values that the request needs. */
  values: Record<string, JsonTree | undefined>;
  /** The whole item, under `into`. */
  json?: string;
}

/** Makes items of a list's values or records. */
export class ItemReader {
  private readonly identifying: [name: string, keys: string[]][];
  private readonly requested: [name: string, keys: string[]][];

  constructor(private readonly source: ApiSource) {
    this.identifying = identifyingNames(source).map((name) => [name, keysOfItemName(name)]);
    this.requested = itemNamesIn(source).map((name) => [name, keysOfItemName(name)]);
  }

  /** Gives the name of the placeholder that has no value, if the record cannot be identified. */
  read(record: JsonTree, json: string, number: number): Item | string {
    const texts: string[] = [];
    const shown: string[] = [];
    for (const [name, keys] of this.identifying) {
      const value = valueIn(record, keys);
      if (value === undefined || value === "null") return name;
      // As text, since the 7 of a CSV reply may become "7".
      const text = typeof value === "string" ? textOf(value) : stringifyTree(value);
      texts.push(text);
      if (typeof value === "string" && !SECRET_MEMBER.test(name)) shown.push(quote(withoutQuery(text)));
    }
    return {
      id: hash("sha256", JSON.stringify(texts), "base64url").slice(0, 22),
      label: shown.length > 0 ? copyOf(`item ${shown.join(" ")}`) : `item number ${number}`,
      values: Object.fromEntries(this.requested.map(([name, keys]) => [name, copyOfTree(valueIn(record, keys))])),
      json: this.source.for_each!.into === undefined ? undefined : json,
    };
  }
}

/** A slice of a text keeps all of that text in memory, which here is a page of the list. */
function copyOf(text: string): string {
  return Buffer.from(text).toString();
}

function copyOfTree(tree: JsonTree | undefined): JsonTree | undefined {
  return tree === undefined ? undefined : parseTree(copyOf(stringifyTree(tree)));
}

/** An address may be signed. */
function withoutQuery(text: string): string {
  return /^https?:\/\//i.test(text) ? text.replace(/\?.*/s, "").replace(/\/\/[^/]*@/, "//") : text;
}

/** A request that left the value out would ask for other records than the item's. */
export function valueOfItem({ values }: Item, name: string): JsonTree {
  const value = values[name];
  if (value === undefined || value === "null") throw unsendable(`it has no value for \${${name}}`);
  return value;
}

export function requestValuesOf({ values }: Item): string {
  return Object.values(values)
    .map((value) => stringifyTree(value ?? "null"))
    .join();
}
