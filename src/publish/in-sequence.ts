import { LineBuckets } from "../lib/line-buckets.js";
import { lineageOf } from "../outputs/lineage.js";
import type { LogEntry } from "../schema/stored/log.js";
import { type AddedFile, filesAddedBy, RECORDS_AT_ONCE, type StoredRecord } from "./log-records.js";

// The records of one batch or source file lie in several files if it has partitions. Their lineage gives their order.

/** One bucket is sorted in memory at a time. */
const SEQUENCES_A_BUCKET = 4096;

export interface SequencedRecord extends StoredRecord {
  sequence: number;
}

/** A commit's files in the order of sending. The files of one list are to be merged by `inSequence`. */
export function deliveriesOf(entry: LogEntry): AddedFile[][] {
  if (entry.type !== "commit") return [];
  return entry.changes.flatMap((change) => {
    const files = filesAddedBy({ ...entry, changes: [change] });
    const ranges = change.files.flatMap(({ sequences }) => (sequences ? [sequences] : []));
    const isInterleaved = ranges.some(([first], i) => i > 0 && first < ranges[i - 1]![1]);
    return isInterleaved ? [files] : files.map((file) => [file]);
  });
}

/** The files' records whose `sequence` is above `after`, in its order. A file that is gone is undefined. */
export async function* inSequence(
  files: AddedFile[],
  open: (file: AddedFile) => AsyncIterable<StoredRecord[]> | Promise<AsyncIterable<StoredRecord[]> | undefined>,
  after = -Infinity,
): AsyncGenerator<SequencedRecord[]> {
  const buckets = new LineBuckets();
  try {
    for (const [place, file] of files.entries()) {
      for await (const some of (await open(file)) ?? []) {
        for (const { id, number, json } of some) {
          const { sequence } = lineageOf(Buffer.from(json))!;
          // Compact JSON holds no tab.
          const line = [sequence, place, number, id, json].join("\t");
          if (sequence > after) buckets.add(Math.floor(sequence / SEQUENCES_A_BUCKET), line);
        }
        await buckets.spillIfFull();
      }
    }
    for (const bucket of buckets.numbers) {
      const records: SequencedRecord[] = [];
      for await (const lines of buckets.linesOf(bucket)) for (const line of lines) records.push(recordOf(line, files));
      records.sort((a, b) => a.sequence - b.sequence);
      while (records.length > 0) yield records.splice(0, RECORDS_AT_ONCE);
    }
  } finally {
    await buckets.close();
  }
}

function recordOf(line: string, files: AddedFile[]): SequencedRecord {
  const [sequence, place, number, id, json] = line.split("\t") as [string, string, string, string, string];
  return { sequence: Number(sequence), file: files[Number(place)]!.key, number: Number(number), id, json };
}
