import { Type } from "@sinclair/typebox";
import { pathKeys } from "../../lib/path.js";
import { asList, SCALAR, text, textOrList } from "../config/building-blocks.js";
import { callFaults } from "../config/call-rules.js";
import { type Fault, valueAt } from "../config/fault.js";
import { type Call, callKeys, type RequestTemplate } from "../config/http-call.js";
import { placeholdersIn, stringsIn, usesPlaceholder } from "../config/template.js";
import { parseUrl } from "../tenancy/addresses.js";

export const DEFAULT_ITEM_CONCURRENCY = 32;

const ITEM = /^item($|\.)/;
const AT = ["source", "for_each"];

const ownKeys = {
  values: Type.Optional(
    Type.Unsafe<unknown[]>({
      type: "array",
      minItems: 1,
      items: { type: [...SCALAR, "object"] },
      description: "The items: texts, numbers or objects.",
      examples: [["north", "south"]],
    }),
  ),
  key: Type.Optional(
    textOrList({
      description: "The paths that tell one item from another. Default: those that the request uses.",
      examples: ["id"],
    }),
  ),
  into: Type.Optional(text("The key under which each record gets its item.", "meter")),
  concurrency: Type.Optional(
    Type.Integer({ minimum: 1, maximum: 128, description: "Items at once.", default: DEFAULT_ITEM_CONCURRENCY }),
  ),
};

/** The keys of `for_each`, except those that say how the list's replies are read. */
export const forEachKeys = {
  ...callKeys,
  url: Type.Optional(text("The address whose records are the items.", "https://api.example.com/v1/meters")),
  ...ownKeys,
};

type ForEachKeys = Partial<Call> & { values?: unknown[]; key?: string | string[]; into?: string; concurrency?: number };
type WithForEach = Call & { for_each?: ForEachKeys };

/** The call that lists the items, with the keys that say how to read it. */
export function listCallOf<Keys extends ForEachKeys>({
  for_each,
}: {
  for_each?: Keys;
}): (Omit<Keys, keyof typeof ownKeys> & { url: string }) | undefined {
  if (for_each?.url === undefined) return undefined;
  const { values, key, into, concurrency, ...call } = for_each;
  return { ...call, url: for_each.url };
}

/** The request's `${item}` and `${item.PATH}` placeholders, sorted. */
export function itemNamesIn({ url, headers, query, body }: RequestTemplate): string[] {
  const names = [...stringsIn([url, headers, query, body])].flatMap(([text]) => placeholdersIn(text));
  return [...new Set(names.map(({ name }) => name).filter((name) => ITEM.test(name)))].sort();
}

/** The placeholders whose values identify an item. */
export function identifyingNames(source: WithForEach): string[] {
  const paths = asList(source.for_each?.key);
  return paths.length > 0 ? paths.map((path) => `item.${path}`) : itemNamesIn(source);
}

export function keysOfItemName(name: string): string[] {
  return name === "item" ? [] : pathKeys(name.slice("item.".length));
}

/** The placeholder with which an item supplies the address, or its beginning. */
function leadingItemName(url: string): string | undefined {
  const name = url.startsWith("${") ? placeholdersIn(url)[0]?.name : undefined;
  return name !== undefined && ITEM.test(name) ? name : undefined;
}

function originsOfValues({ url, for_each }: WithForEach): (string | undefined)[] {
  const keys = keysOfItemName(leadingItemName(url)!);
  const addresses = (for_each?.values ?? []).map((value) => String(valueAt(value, keys)));
  return addresses.map((address) => (/^https?:\/\//i.test(address) ? parseUrl(address)?.origin : undefined));
}

/** The source's call with the address whose origin gets its credentials. An item never chooses that origin. */
export function homeCallOf<Source extends WithForEach>(source: Source): Source {
  if (!source.for_each || !leadingItemName(source.url)) return source;
  return { ...source, url: source.for_each.url ?? originsOfValues(source)[0]! };
}

export function* forEachFaults(source: WithForEach): Generator<Fault> {
  const { for_each, url } = source;
  if (!for_each) return;
  const listCall = listCallOf(source);
  if (for_each.values) {
    for (const key of Object.keys(for_each).filter((name) => !(name in ownKeys)))
      yield { at: [...AT, key], message: "cannot stand beside values", hint: "Give either values or a call." };
  } else if (listCall) {
    yield* callFaults(listCall, AT, []);
  } else {
    const hint = 'Add "values", or the "url" of a call whose records are the items.';
    yield { at: AT, message: "names no items", hint };
  }
  if (itemNamesIn(source).length === 0)
    yield { at: AT, message: "has no effect", hint: "Put ${item} or ${item.PATH} into the URL, query or body." };
  if (for_each.values) yield* valueFaults(source, for_each.values);

  const origin = /^[^/]*(\/\/)?[^/?#]*/.exec(url)![0];
  if (!leadingItemName(url) && itemNamesIn({ url: origin }).length > 0) {
    const hint = "Put item values after the host and a slash.";
    yield { at: ["source", "url"], message: "takes its host from the item", hint };
  }
}

function* valueFaults(source: WithForEach, values: unknown[]): Generator<Fault> {
  if (usesPlaceholder(values, /^secret$/)) {
    const hint = "Items are sent as they are written. Put the secret into the request, or under auth.";
    yield { at: [...AT, "values"], message: "cannot hold a secret", hint };
  }
  for (const name of new Set([...identifyingNames(source), ...itemNamesIn(source)])) {
    const keys = keysOfItemName(name);
    // A key with an index is looked up only when the item is read.
    if (keys.some((key) => key.endsWith("]"))) continue;
    const index = values.findIndex((value) => (valueAt(value, keys) ?? null) === null);
    if (index < 0) continue;
    const hint = "Give each value as an object with that key, or use ${item} for a plain value.";
    yield { at: [...AT, "values", index], message: `has no value for \${${name}}`, hint };
    return;
  }
  if (!leadingItemName(source.url)) return;
  const origins = originsOfValues(source);
  const index = origins.findIndex((origin) => origin === undefined || origin !== origins[0]);
  if (index < 0) return;
  const message = origins[index] === undefined ? "is not an HTTP address" : "is on another origin than the first value";
  yield { at: [...AT, "values", index], message, hint: "Give whole addresses with one scheme, host and port." };
}
