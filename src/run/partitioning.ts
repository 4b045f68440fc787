import { LF } from "../formats/ascii.js";
import { type Block, type ReadContext, RecordError } from "../formats/read-context.js";
import { LIMITS } from "../lib/limits.js";
import { HarvesterError } from "../lib/problem.js";
import { formatCount, quote } from "../lib/words.js";
import { PartitionFinder } from "../outputs/partitions/finder.js";
import { folderOf } from "../outputs/partitions/folders.js";
import { Periods } from "../outputs/partitions/periods.js";
import { type Config, neverFailsWhole } from "../schema/config/config.js";
import { type PartitionLevel, splitsRecords } from "../schema/config/partition-by.js";
import type { StagedPart } from "../schema/stored/log.js";
import { inSourceOrder } from "../steps/block-slices.js";

export interface PlacedPart {
  part: StagedPart;
  /** It is empty or ends in `/`. */
  folders: string;
}

const LIMIT = `the limit of ${formatCount(LIMITS.partitions)} partitions`;

/** A finder takes some megabytes, so the files and batches of a run hand theirs on. */
const idleFinders = new WeakMap<PartitionLevel[], PartitionFinder>();

/**
 * Sets the blocks' `partitions`, and rejects the records that have none. Past the limit on partitions it throws, unless
 * it `rejectsExcess`: a topic or a table must go on, and a retry must get further each time.
 */
export function withPartitions(
  blocks: AsyncIterable<Block>,
  config: Config,
  { notify }: ReadContext,
  rejectsExcess = neverFailsWhole(config),
): AsyncIterable<Block> {
  const partitionBy = config.output?.partition_by;
  if (!partitionBy || !splitsRecords(partitionBy)) return blocks;
  const seen = new Set<string>();
  const excess = new RecordError(`its batch had reached ${LIMIT}. \`harvester rejects --retry\` stores it`);
  function withinLimit(partition: string | RecordError): string | RecordError {
    if (partition instanceof RecordError || seen.has(partition)) return partition;
    if (seen.size >= LIMITS.partitions) {
      if (rejectsExcess) return excess;
      throw tooManyPartitions();
    }
    seen.add(partition);
    return partition;
  }
  async function* partitioned(levels: PartitionLevel[]): AsyncGenerator<Block> {
    const finder = idleFinders.get(levels) ?? new PartitionFinder(levels);
    idleFinders.delete(levels);
    finder.restart();
    let hasOnlyTombstones = true;
    for await (const block of blocks) {
      if (block.count > (block.tombstones?.length ?? 0)) hasOnlyTombstones = false;
      yield withoutUnfit(block, finder.find(block.lines).map(withinLimit));
    }
    idleFinders.set(levels, finder);
    if (seen.size === 0 || hasOnlyTombstones) return;
    for (const path of finder.unmatched) {
      const message = `Records lack the field ${quote(path)} of output.partition_by, and go to its default partition.`;
      notify("PARTITION_FIELD_MISSING", message);
    }
  }
  return partitioned(partitionBy);
}

export function tooManyPartitions(): HarvesterError {
  return new HarvesterError(
    "TOO_MANY_PARTITIONS",
    `its records fall into more than ${LIMIT}`,
    "In output.partition_by, choose a longer period or a field with fewer values. Or deliver the records in smaller pieces.",
  );
}

function withoutUnfit(block: Block, found: (string | RecordError)[]): Block {
  if (found.every((partition) => typeof partition === "string")) return { ...block, partitions: found };
  const rejects = [...block.rejects];
  const kept: number[] = [];
  const lines: Buffer[] = [];
  let start = 0;
  for (const [index, partition] of found.entries()) {
    const end = block.lines.indexOf(LF, start) + 1;
    if (partition instanceof RecordError) {
      rejects.push({ ...block.origin(index), reason: partition.reason, retryable: true });
    } else {
      kept.push(index);
      lines.push(block.lines.subarray(start, end));
    }
    start = end;
  }
  const tombstones = new Set(block.tombstones);
  return {
    lines: Buffer.concat(lines),
    count: kept.length,
    partitions: kept.map((index) => found[index] as string),
    rejects: inSourceOrder(rejects),
    skipped: block.skipped,
    tombstones: block.tombstones && kept.flatMap((index, i) => (tombstones.has(index) ? i : [])),
    bookmark: block.bookmark,
    origin: (index) => block.origin(kept[index]!),
  };
}

/** The parts that become files, each with all its folders. Partitions have no empty files, which would mislead readers. */
export function placedAtCommit(parts: StagedPart[], levels: PartitionLevel[] | undefined, now: Date): PlacedPart[] {
  if (!levels) return parts.map((part) => ({ part, folders: "" }));
  const ofHarvest = levels.map((level) =>
    level.path === undefined ? folderOf(level.name, new Periods(level).ofInstant(now.getTime() / 1000)) : undefined,
  );
  return parts
    .filter(({ records }) => records > 0)
    .map((part) => {
      const ofRecords = part.partition?.split("/");
      return { part, folders: `${ofHarvest.map((folder) => folder ?? ofRecords!.shift()).join("/")}/` };
    });
}
