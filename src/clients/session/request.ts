import { escapeUTF8 } from "entities/escape";
import { validateHeaderValue } from "node:http";
import { scalarOf } from "../../formats/json/lookup.js";
import { type JsonObject, type JsonTree, stringifyTree, textOf } from "../../formats/json/tree.js";
import { type Index, indexedKey, pathKeys } from "../../lib/path.js";
import { quote } from "../../lib/words.js";
import type { RequestTemplate } from "../../schema/config/http-call.js";
import { fillTemplate, type Placeholder, solePlaceholder } from "../../schema/config/template.js";
import { escapeComponent, HttpError, type HttpRequest, webAddress, withParam } from "../http/message.js";
import type { Secrets } from "../secrets.js";

/**
 * Resolves a placeholder. Undefined omits a parameter, header or body member that consists of only this placeholder.
 */
export type Values = (placeholder: Placeholder) => JsonTree | undefined;

/** What pagination or a cursor adds to a request. */
export interface Param {
  name: string;
  value: JsonTree;
  inBody?: boolean;
}

const asItIs = (text: string): string => text;

function textIn(value: JsonTree): string {
  return typeof value === "string" ? textOf(value) : stringifyTree(value);
}

/** Fills in a config's request. Each value is escaped for the place where it lands. */
export class RequestBuilder {
  constructor(
    private readonly secrets: Secrets,
    private readonly values: Values = () => undefined,
    /** The base for a relative URL that comes from a record. */
    private readonly base?: URL,
  ) {}

  build(template: RequestTemplate, params: Param[] = []): HttpRequest {
    let url = this.url(template.url);
    for (const [name, entry] of Object.entries(template.query ?? {})) {
      url = withParam(
        url,
        name,
        [entry].flat().flatMap((item) => this.optionalText(String(item)) ?? []),
      );
    }
    url = withQueryParams(url, params);

    const headers: Record<string, string> = {};
    for (const [name, entry] of Object.entries(template.headers ?? {})) {
      const value = this.optionalText(String(entry));
      if (value !== undefined) headers[name.toLowerCase()] = headerValue(name, value);
    }
    const inBody = params.filter((param) => param.inBody);
    const content = template.body ?? (inBody.length > 0 ? {} : undefined);
    if (content === undefined) return { method: template.method ?? "GET", url, headers };
    const type = (headers["content-type"] ??=
      typeof content === "string" && /^\s*</.test(content) ? "application/xml" : "application/json");
    return { method: "POST", url, headers, body: this.body(content, type, inBody) };
  }

  private url(template: string): URL {
    // A placeholder at the very start supplies the URL or its beginning, so it is not escaped.
    const text = fillTemplate(template, (placeholder, at) => {
      const value = this.text(placeholder);
      if (at === 0) return value;
      // An empty, "." or ".." segment would change which resource the path names, however it is escaped.
      if (/^\.{0,2}$/.test(value) && !template.slice(0, at).includes("?"))
        throw unsendable(`${quote(placeholder.name)} is ${quote(value)}, which cannot be part of a URL's path`);
      return escapeComponent(value);
    });
    const url = webAddress(text, this.base);
    if (!url) throw unsendable("the URL, once filled in, is not an HTTP address");
    return url;
  }

  private body(content: string | object, type: string, params: Param[]): string {
    const isForm = /x-www-form-urlencoded/i.test(type);
    if (typeof content === "string") {
      if (/xml/i.test(type)) return this.fill(content, escapeUTF8);
      return this.fill(
        content,
        isForm ? escapeComponent : /json/i.test(type) ? (text) => JSON.stringify(text).slice(1, -1) : asItIs,
      );
    }
    const tree = this.tree(content)!;
    for (const { name, value } of params) setIn(tree as JsonObject, isForm ? [name] : pathKeys(name), value);
    if (!isForm || !(tree instanceof Map)) return stringifyTree(tree);
    const fields = [...tree].flatMap(([name, value]) =>
      (Array.isArray(value) ? value : [value]).map((item): [string, string] => [name, textIn(item)]),
    );
    return new URLSearchParams(fields).toString();
  }

  /** A placeholder that stands alone keeps its type and its digits. */
  private tree(value: unknown): JsonTree | undefined {
    if (Array.isArray(value)) return value.map((item) => this.tree(item) ?? "null");
    if (value && typeof value === "object") {
      const members = Object.entries(value).map(([key, member]) => [key, this.tree(member)] as const);
      return new Map(members.filter((member): member is [string, JsonTree] => member[1] !== undefined));
    }
    if (typeof value !== "string") return JSON.stringify(value);
    const sole = solePlaceholder(value);
    return sole ? this.value(sole) : JSON.stringify(this.fill(value, asItIs));
  }

  private optionalText(template: string): string | undefined {
    const sole = solePlaceholder(template);
    return sole && this.value(sole) === undefined ? undefined : this.fill(template, asItIs);
  }

  private fill(template: string, escape: (text: string) => string): string {
    return fillTemplate(template, (placeholder) => escape(this.text(placeholder)));
  }

  private text(placeholder: Placeholder): string {
    const value = this.value(placeholder);
    const text = value === '""' ? "" : scalarOf(value);
    if (text === undefined) throw unsendable(`${quote(placeholder.name)} is not a single value`);
    return text;
  }

  private value(placeholder: Placeholder): JsonTree | undefined {
    return placeholder.name === "secret"
      ? JSON.stringify(this.secrets.named(placeholder.argument!))
      : this.values(placeholder);
  }
}

export function withQueryParams(url: URL, params: Param[]): URL {
  return params.reduce(
    (rest, { name, value, inBody }) => (inBody ? rest : withParam(rest, name, [textIn(value)])),
    url,
  );
}

export function headerValue(name: string, value: string): string {
  try {
    validateHeaderValue(name, value);
    return value;
  } catch {
    throw unsendable(`the header ${name} would hold a line break, or a character outside Latin-1`);
  }
}

function setIn(object: JsonObject, [key, ...rest]: string[], value: JsonTree): void {
  const { name, indexes = [] } = object.has(key!) ? {} : (indexedKey(key!) ?? {});
  const list = name === undefined ? undefined : object.get(name);
  if (Array.isArray(list)) return setItem(list, indexes, rest, value);
  if (rest.length === 0) return void object.set(key!, value);
  if (!(object.get(key!) instanceof Map)) object.set(key!, new Map());
  setIn(object.get(key!) as JsonObject, rest, value);
}

function setItem(list: JsonTree[], [index, ...inner]: Index[], rest: string[], value: JsonTree): void {
  if (typeof index !== "number" || index > list.length)
    throw unsendable("a parameter of pagination names an element that the body's list does not have");
  if (inner.length > 0)
    return setItem(Array.isArray(list[index]) ? list[index] : (list[index] = []), inner, rest, value);
  if (rest.length === 0) return void (list[index] = value);
  setIn(list[index] instanceof Map ? list[index] : (list[index] = new Map<string, JsonTree>()), rest, value);
}

export function unsendable(reason: string): HttpError {
  return new HttpError("HTTP_REQUEST_INVALID", reason, "Check the placeholders in the request, and their values.");
}
