import { visit } from "jsonc-parser";
import { SaxesParser } from "saxes";
import { LIMITS } from "../lib/limits.js";
import { nestedTooDeep } from "./read-context.js";

/** What a JSON or XML document has at one path. The items of a list share one outline. */
export interface Outline {
  /** A key, an element's name, or `@` and an attribute's name. */
  name: string;
  isList: boolean;
  /** How many objects, arrays inside a list, or elements stand here. */
  count: number;
  /** Whether it is a list of JSON arrays, whose cells have no names. */
  hasArrays: boolean;
  /** The first plain value that is not null or blank. */
  value?: string;
  children: Map<string, Outline>;
}

const MAX_PATHS = 100_000;
/** Stands for the members past that limit, which count as data. */
const FURTHER_MEMBERS = newOutline("…");

function newOutline(name: string): Outline {
  return { name, isList: false, count: 0, hasArrays: false, children: new Map() };
}

/**
 * Makes the function that finds or adds a child. It caps the number of paths, which an object keyed by ids would make
 * unbounded.
 */
function childFinder(): (parent: Outline, name: string) => Outline {
  let paths = 0;
  return (parent, name) => {
    const known = parent.children.get(name);
    if (known) return known;
    const child = newOutline(name);
    if (++paths <= MAX_PATHS) parent.children.set(name, child);
    else parent.children.set(FURTHER_MEMBERS.name, FURTHER_MEMBERS);
    return child;
  };
}

/** Outlines a JSON document. The text may be truncated anywhere. */
export function outlineOfJson(text: string): Outline {
  const top = newOutline("");
  const childOf = childFinder();
  const open: { outline: Outline; isArray: boolean }[] = [];
  let key = "";
  function current(): Outline {
    const parent = open.at(-1);
    if (!parent) return top;
    return parent.isArray ? parent.outline : childOf(parent.outline, key);
  }
  function enter(outline: Outline, isArray: boolean): void {
    if (open.length > LIMITS.nesting) throw nestedTooDeep("near its start");
    open.push({ outline, isArray });
  }
  visit(text, {
    onObjectProperty: (name) => void (key = name),
    onObjectBegin() {
      const outline = current();
      outline.count++;
      enter(outline, false);
    },
    onArrayBegin() {
      const outline = current();
      outline.isList = true;
      if (open.at(-1)?.isArray) {
        outline.hasArrays = true;
        outline.count++;
      }
      enter(outline, true);
    },
    onObjectEnd: () => void open.pop(),
    onArrayEnd: () => void open.pop(),
    onLiteralValue(value: string | number | boolean | null, offset, length) {
      const outline = current();
      if (value === null || value === "") return;
      // As written, so that the amount 12.00 is not taken for a count.
      outline.value ??= typeof value === "string" ? value : text.slice(offset, offset + length);
    },
  });
  return top;
}

/** Outlines an XML document. The text may be truncated anywhere. The root element is the only child of the result. */
export function outlineOfXml(text: string): Outline {
  const top = newOutline("");
  const childOf = childFinder();
  const open = [{ outline: top, seen: new Set<string>() }];
  const parser = new SaxesParser();
  // Syntax errors are ignored here. A real one is reported later, when the records are read.
  parser.on("error", () => undefined);
  parser.on("opentag", ({ name, attributes }) => {
    if (open.length > LIMITS.nesting) throw nestedTooDeep(`on line ${parser.line}`);
    const parent = open.at(-1)!;
    const outline = childOf(parent.outline, name);
    outline.count++;
    outline.isList ||= parent.seen.has(name);
    parent.seen.add(name);
    for (const [attribute, value] of Object.entries(attributes)) childOf(outline, `@${attribute}`).value ??= value;
    open.push({ outline, seen: new Set() });
  });
  parser.on("closetag", () => void open.pop());
  const onText = (words: string): void => {
    open.at(-1)!.outline.value ??= words.trim() || undefined;
  };
  parser.on("text", onText);
  parser.on("cdata", onText);
  parser.write(text);
  return top;
}
