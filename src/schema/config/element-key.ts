import { listName, pathKeys } from "../../lib/path.js";
import { quote } from "../../lib/words.js";
import type { Fault } from "./fault.js";

/** Whether a path leads to the value at `outer`, or into it. Indexes do not count. */
export function leadsInto(path: string, outer: string): boolean {
  const names = pathKeys(path).map(listName);
  return pathKeys(outer).every((key, depth) => listName(key) === names[depth]);
}

/** Whether `key` names the elements that `explode` gives, and not only their parents. */
export function namesElements(key: string[], explode: string[]): boolean {
  return key.some((path) => explode.some((list) => leadsInto(path, list)));
}

/**
 * The dedupe index forgets an element once the cursor has passed it. A parent whose cursor moves later would bring its
 * elements back, and `key` could not keep them from being stored again.
 */
export function* elementCursorFaults(cursorPath: string, key: string[], explode: string[]): Generator<Fault> {
  if (!namesElements(key, explode) || namesElements([cursorPath], explode)) return;
  if (key.some((path) => leadsInto(cursorPath, path))) return;
  yield {
    at: ["source", "incremental", "cursor_path"],
    message: "is the parent's, so each new value of it would store the elements that key names again",
    hint: `Use a cursor inside ${quote(explode.at(-1)!)}, or a window in place of incremental. If ${quote(cursorPath)} never changes, or each of its values should store all elements, add it to key.`,
  };
}
