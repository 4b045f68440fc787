import { recordsIn } from "../schema/stored/counts.js";
import { repeatDigestOf, type SourceRecord } from "../schema/stored/log.js";
import type { SourceIndex } from "../storage/log/source-index.js";

/** Finds the source file whose bytes a new one repeats under another name. */
export class Duplicates {
  private readonly contentOfName = new Map<string, string>();
  private readonly namesOfContent = new Map<string, Set<string>>();
  private isFilled = false;

  constructor(private readonly stored: SourceIndex) {}

  /** Notes a file that is about to be committed, and returns the name of another that has its content. */
  add(source: SourceRecord): string | undefined {
    if (!this.isFilled) for (const earlier of this.stored.values()) this.note(earlier);
    this.isFilled = true;
    for (const name of this.note(source)) if (name !== source.name) return name;
    return undefined;
  }

  /** Returns all the names that have the file's content. */
  private note({ name, content: sha256, files }: SourceRecord): Set<string> {
    this.namesOfContent.get(this.contentOfName.get(name) ?? "")?.delete(name);
    if (recordsIn(files) === 0) return new Set();
    // A very large file has no hash of its own, and equal files in two partitions give different records.
    const content = [sha256, ...files.map(repeatDigestOf)].join();
    const names = this.namesOfContent.get(content) ?? new Set();
    this.contentOfName.set(name, content);
    this.namesOfContent.set(content, names.add(name));
    return names;
  }
}
