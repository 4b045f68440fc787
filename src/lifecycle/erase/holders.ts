import pMap from "p-map";
import { splitLines } from "../../formats/ascii.js";
import { JsonCursor } from "../../formats/json/cursor.js";
import { formatPath } from "../../lib/path.js";
import { decodeOutput } from "../../outputs/output.js";
import { checkedBytes, rejectsIn } from "../../outputs/read-stored.js";
import { withMaskedSources } from "../../publish/erased-lines.js";
import { blanked } from "../../publish/numbered-lines.js";
import { type HarvestedFile, type OutputSet, type SourceRecord } from "../../schema/stored/log.js";
import type { StoredFile } from "../../schema/stored/receipt.js";
import type { Erasures } from "../../steps/erased/erasures.js";
import { LONG_VALUE } from "../../steps/erased/value-set.js";
import type { CommitLog } from "../../storage/log/commit-log.js";
import { loadSources, streamFilesOf, streamRejectsOf } from "../../storage/log/stored-files.js";
import type { ObjectStore } from "../../storage/stores/store.js";
import { liesUnderValue } from "./partitions.js";

/** The files of one source file, or one file of a stream, that hold an erased value. */
export interface Holder {
  /** Absent for a stream. */
  source?: SourceRecord;
  name: string;
  files: HarvestedFile[];
  rejectFiles: StoredFile[];
  records: number;
  rejects: number;
}

/** The records that hold a long value somewhere else than in the field. They stay. */
export interface Others {
  records: number;
  /** The paths at which they hold it. */
  fields: Set<string>;
}

export interface Survey {
  holders: Holder[];
  others: Others;
}

const FILES_AT_ONCE = 8;

/** Reads every data file and every file of rejects once. */
export async function findHolders(log: CommitLog, erasures: Erasures, signal: AbortSignal): Promise<Survey> {
  const { store } = log;
  const others: Others = { records: 0, fields: new Set() };
  async function search(set: OutputSet, source?: SourceRecord): Promise<Holder[]> {
    const holder: Holder = { source, name: set.name, files: [], rejectFiles: [], records: 0, rejects: 0 };
    for (const file of set.files) {
      const { records, isHolder } = await searchRecords(store, file, erasures, others, signal);
      if (isHolder || (file.records === 0 && liesUnderValue(file, erasures.values))) holder.files.push(file);
      holder.records += records;
    }
    for (const file of set.rejects) {
      const found = await searchRejects(store, file, erasures);
      if (found.isHolder) holder.rejectFiles.push(file);
      holder.rejects += found.rejects;
    }
    return holder.files.length + holder.rejectFiles.length > 0 ? [holder] : [];
  }
  const options = { concurrency: FILES_AT_ONCE, signal };
  const batches = (await streamFilesOf(log)).map((file) => ({ name: "", files: [file], rejects: [] }));
  const ofSources = await pMap([...(await loadSources(log)).values()], (source) => search(source, source), options);
  const ofStream = await pMap([...batches, ...(await streamRejectsOf(log))], (set) => search(set), options);
  return { holders: [...ofSources, ...ofStream].flat(), others };
}

/** Counts the records to erase, and adds those that stay with a value to `others`. A file is also a holder if only its lineage has a value. */
async function searchRecords(
  store: ObjectStore,
  file: HarvestedFile,
  erasures: Erasures,
  others: Others,
  signal: AbortSignal,
): Promise<{ records: number; isHolder: boolean }> {
  let records = 0;
  let isInLineage = false;
  const mentions = (lines: Buffer): boolean => erasures.values.isIn(lines.toString(), LONG_VALUE);
  for await (const lines of decodeOutput(checkedBytes(store, file), file)) {
    signal.throwIfAborted();
    const starts = erasures.find(lines);
    const left = blanked(lines, starts);
    const rest = withMaskedSources(left, erasures);
    isInLineage ||= rest !== left;
    records += starts.size;
    if (!mentions(rest)) continue;
    for (const record of splitLines(rest).filter(mentions)) {
      others.records++;
      eachLeaf(new JsonCursor(record), [], (leaf, path) => {
        if (mentions(leaf)) others.fields.add(formatPath(path));
      });
    }
  }
  return { records, isHolder: records > 0 || isInLineage };
}

/** A list adds nothing to the path, as in the field of an erase. */
function eachLeaf(cursor: JsonCursor, path: string[], visit: (leaf: Buffer, path: string[]) => void): void {
  if (cursor.isLeaf) visit(cursor.take(), path);
  else if (cursor.isArray) cursor.eachItem(() => eachLeaf(cursor, path, visit));
  else cursor.eachMember((key) => eachLeaf(cursor, [...path, key], visit));
}

/** A file is also a holder if only a reject's reason or header has the value. */
async function searchRejects(
  store: ObjectStore,
  file: StoredFile,
  erasures: Erasures,
): Promise<{ rejects: number; isHolder: boolean }> {
  const found = { rejects: 0, isHolder: false };
  for await (const some of rejectsIn(store, [file])) {
    for (const reject of some) {
      const screened = erasures.screen(reject);
      if (!screened) found.rejects++;
      found.isHolder ||= JSON.stringify(screened) !== JSON.stringify(reject);
    }
  }
  return found;
}
