import { pathKeys } from "../../lib/path.js";
import { OutputBuffer } from "../../workers/output-buffer.js";
import { JsonCursor } from "./cursor.js";

export interface Selection {
  /** Whether a path ends here, which keeps everything below. */
  whole: boolean;
  found: boolean;
  children: Map<string, Selection>;
}

export interface Selector {
  /** Takes a record with normal keys. Undefined for a record that is a single value. */
  select(record: Buffer): Buffer | undefined;
  /** The fields that no record so far has had. */
  unmatched(): string[];
}

const newSelection = (): Selection => ({ whole: false, found: false, children: new Map() });

/** The fields as a tree of keys, and the node at which each field ends. */
export function selectionOf(fields: string[]): { root: Selection; ends: Selection[] } {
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

/** Keeps the chosen fields with their nesting. A path goes through arrays with or without `[]`. */
export function selectorOf(fields: string[]): Selector {
  const { root, ends } = selectionOf(fields);
  return {
    select(record) {
      const cursor = new JsonCursor(record);
      if (cursor.isLeaf) return undefined;
      const out = new OutputBuffer();
      out.reserve(record.length);
      write(cursor, root, out);
      return out.contents();
    },
    unmatched: () => fields.filter((_, index) => !ends[index]!.found),
  };
}

/** Returns false, having written nothing, if the value is a leaf where the paths go on. */
function write(cursor: JsonCursor, selection: Selection, out: OutputBuffer): boolean {
  selection.found = true;
  const start = cursor.at;
  const outputStart = out.length;
  // The paths below a whole value are walked too, to see whether they are found.
  if (selection.children.size > 0) {
    if (cursor.isArray) writeItems(cursor, selection, out);
    else if (cursor.isObject) writeMembers(cursor, selection, out);
    else if (cursor.isNull) out.write("null");
    if (!selection.whole) return out.length > outputStart;
    out.length = outputStart;
    cursor.at = start;
  }
  out.add(cursor.take());
  return true;
}

function writeItems(cursor: JsonCursor, selection: Selection, out: OutputBuffer): void {
  out.write("[");
  cursor.eachItem((index) => {
    if (index > 0) out.write(",");
    if (!write(cursor, selection, out)) out.write("null");
  });
  out.write("]");
}

/** The members come in the order of the fields. */
function writeMembers(cursor: JsonCursor, { children }: Selection, out: OutputBuffer): void {
  const starts = new Map<string, number>();
  cursor.eachMember((key) => {
    if (children.has(key)) starts.set(key, cursor.at);
  });
  let separator = "";
  out.write("{");
  for (const [key, below] of children) {
    const start = starts.get(key);
    if (start === undefined) continue;
    const before = out.length;
    out.write(`${separator}${JSON.stringify(key)}:`);
    if (write(new JsonCursor(cursor.json, start), below, out)) separator = ",";
    else out.length = before;
  }
  out.write("}");
}
