import { Dataset, type PartitionType } from "../formats/partitions.js";
import { readRecords } from "../formats/read.js";
import type { Input } from "../formats/read-context.js";
import { entryInput, withRandomAccess } from "../formats/zip/entry-input.js";
import { inboxOf, uploadInput } from "../handlers/file.js";
import type { LocalTask } from "../run/conversion.js";
import type { Config } from "../schema/config/config.js";
import type { ObjectStore } from "../storage/stores/store.js";
import type { FileRef } from "./orders.js";

type TaskFile = LocalTask["sourceFile"];

/** Opens a task's file, pinned to the version that the run has listed. It is readable while `work` lasts. */
export async function withTaskFile<T>(
  { name, upload, entries = [], readAs, textKeys }: FileRef,
  { config, store, signal }: { config: Config; store: ObjectStore; signal: AbortSignal },
  work: (file: TaskFile) => Promise<T>,
): Promise<T> {
  const dataset = new ListedDataset(textKeys);
  const outermost = uploadInput(inboxOf(config, store).store, upload, entries.length > 0 ? upload.key : readAs, signal);
  if (entries.length === 0)
    return work({ name, input: outermost, records: (readContext) => readRecords(outermost, readContext, dataset) });

  const { entriesOf, memberRecords } = await import("../handlers/archives/members.js");
  async function* inside(archive: Input, [index, ...deeper]: number[]): AsyncGenerator<T> {
    const entry = (await entriesOf(archive, config))![index!]!;
    if (deeper.length > 0) {
      yield* withRandomAccess(entryInput(entry.path, entry, signal), (inner) => inside(inner, deeper));
      return;
    }
    const input = entryInput(readAs, entry, signal);
    yield await work({ name, input, records: (readContext) => memberRecords(input, readContext, dataset) });
  }
  for await (const result of inside(outermost, entries)) return result;
  throw new Error("an archive gave no member");
}

/** Stands for the source's files, which only the run has listed. */
class ListedDataset extends Dataset {
  constructor(private readonly keysOfText: string[]) {
    super();
  }

  override typeOf(key: string): PartitionType {
    return this.keysOfText.includes(key) ? "string" : "integer";
  }
}
