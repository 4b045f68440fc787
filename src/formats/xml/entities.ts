import { LIMITS } from "../../lib/limits.js";
import { HarvesterError } from "../../lib/problem.js";

const DECLARATION = /<!--[^]*?(?:-->|$)|<!ENTITY\s+([^\s%"'>]+)\s+(?:"([^"]*)"|'([^']*)'|SYSTEM|PUBLIC)/g;
const CHARACTER = /&#(x[\da-f]+|\d+);/gi;
const REFERENCE = /&([^&;\s]+);/g;
const MAX_DEPTH = 32;

/**
 * Adds a DOCTYPE's internal entities to the parser's table. Each is expanded when it is used, within a budget
 * that grows with `position`. An external one is an error when it is used, and is never fetched.
 */
export function declareEntities(doctype: string, table: Record<string, string>, position: () => number): void {
  const predefined = new Map(["amp", "lt", "gt", "quot", "apos"].map((name) => [name, table[name]!]));
  const declared = new Map<string, string | undefined>();
  let spent = 0;

  function expand(name: string, depth: number): string {
    if (name.startsWith("#")) return characterOf(name.slice(1));
    const known = predefined.get(name);
    if (known) return known;
    const text = declared.get(name);
    if (text === undefined)
      throw refused(name, declared.has(name) ? "is external, and is never fetched" : "is not declared");
    if (text.includes("<")) throw refused(name, "holds markup, which is not read");
    spent += text.length + 16;
    if (depth > MAX_DEPTH || spent > LIMITS.entityCharacters + LIMITS.entityRatio * position()) {
      const message = `the entity &${name}; expands past the limit`;
      throw new HarvesterError("XML_ENTITY_TOO_LARGE", message, "Export the file with its entities written out.");
    }
    return text.replace(REFERENCE, (_, inner: string) => expand(inner, depth + 1));
  }

  for (const [, name, double, single] of doctype.matchAll(DECLARATION)) {
    if (name === undefined || declared.has(name) || predefined.has(name)) continue;
    declared.set(
      name,
      (double ?? single)?.replace(CHARACTER, (_, code: string) => characterOf(code)),
    );
    Object.defineProperty(table, name, { get: () => expand(name, 0) });
  }
}

function characterOf(code: string): string {
  const point = Number(/^x/i.test(code) ? `0${code}` : code);
  if (point > 0 && point <= 0x10ffff) return String.fromCodePoint(point);
  throw refused(`#${code}`, "is not a character");
}

function refused(name: string, why: string): HarvesterError {
  return new HarvesterError("XML_ENTITY_REFUSED", `the entity &${name}; ${why}`, "Put its text into the file itself.");
}
