import { foldersOf } from "../../storage/log/key-allocator.js";
import { numbered } from "../numbered-name.js";

/**
 * A name for each path of an archive. None leads out of the archive, and none is another's name or folder. A path that
 * needs no change keeps it, if it is the first of its kind.
 */
export function memberNames(paths: string[]): string[] {
  const wanted = paths.map(safeName);
  const folders = new Set(wanted.flatMap(foldersOf));
  const names = new Array<string | undefined>(paths.length);
  const taken = new Set(folders);
  function give(index: number, name: string): void {
    if (names[index] !== undefined || taken.has(name)) return;
    names[index] = name;
    taken.add(name);
  }
  for (const [index, name] of wanted.entries()) if (name === paths[index]) give(index, name);
  for (const [index, name] of wanted.entries()) give(index, name);
  const lastNumbers = new Map<string, number>();
  for (const [index, name] of wanted.entries()) {
    while (names[index] === undefined) {
      const number = (lastNumbers.get(name) ?? 1) + 1;
      lastNumbers.set(name, number);
      give(index, numbered(name, number));
    }
  }
  return names as string[];
}

function safeName(path: string): string {
  const parts = path.split("/").filter((part) => part !== "" && part !== ".");
  const safeParts = parts.map((part) => (/^\.{0,2}$/.test(part.trim()) ? "_" : part.replace(/\p{Cc}/gu, "_")));
  return safeParts.join("/") || "_";
}
