import { partitionsOf } from "../../formats/partitions.js";
import { folderOf, namesIn, partitionInKey, partitionOf } from "../../outputs/partitions/folders.js";
import type { HarvestedFile } from "../../schema/stored/log.js";
import { LONG_VALUE, type ValueSet } from "../../steps/erased/value-set.js";

// A partition is named by a value of its records, so an erased value must leave keys too.

/** In JSON: the folders in a data file's key, and a staged part's `partition`. */
const IN_KEY = /(harvest\/[\w-]+\/)((?:\w+=[^/"]*\/)+)(?=[^/"]*(?:\d{12}|\.part-\d{6}))/g;
const IN_PART = /(?<="partition":")[^"]*/g;

/** The partition, with the default in place of each erased value. */
function masked(partition: string, values: ValueSet): string {
  const maskFolder = (folder: string): string => {
    const [level] = partitionsOf(`${folder}/`);
    const isErased = level?.value && (values.has(level.value) || values.isIn(level.value, LONG_VALUE));
    return isErased ? folderOf(level.key, "") : folder;
  };
  return partition.split("/").map(maskFolder).join("/");
}

export function liesUnderValue(file: HarvestedFile, values: ValueSet): boolean {
  const partition = partitionOf(file);
  return partition !== undefined && masked(partition, values) !== partition;
}

/**
 * Says where a file goes that has lost all its records. It leaves a partition that is named by a value, for another with
 * the same levels. The default partition is the last resort, since pandas stumbles over it.
 */
export function partitionsForEmptied(stored: HarvestedFile[], values: ValueSet): (partition: string) => string {
  const byLevels = new Map<string, string>();
  for (const partition of new Set(stored.flatMap((file) => partitionOf(file) ?? [])))
    if (masked(partition, values) === partition) byLevels.set(namesIn(partition).join(), partition);
  return (partition) => {
    const withoutValues = masked(partition, values);
    return withoutValues === partition ? partition : (byLevels.get(namesIn(partition).join()) ?? withoutValues);
  };
}

/** Takes the values out of the keys in a log entry or a receipt. A folder that still has `stored` files keeps its name. */
export function keyMasker(stored: HarvestedFile[], values: ValueSet): <T>(record: T) => T {
  const inUse = new Set(stored.map(({ key }) => partitionInKey(key)));
  const inKey = (whole: string, prefix: string, folders: string): string =>
    inUse.has(folders.slice(0, -1)) ? whole : prefix + masked(folders, values);
  return <T>(record: T): T =>
    JSON.parse(
      JSON.stringify(record)
        .replace(IN_KEY, inKey)
        .replace(IN_PART, (partition) => masked(partition, values)),
    ) as T;
}
