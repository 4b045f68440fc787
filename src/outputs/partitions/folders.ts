import { NULL_VALUE } from "../../formats/partitions.js";
import { digest } from "../../lib/digest.js";
import type { HarvestedFile } from "../../schema/stored/log.js";

// The names of partitions, as Hive spells them. A partition is its folders, such as `day=2026-06-13/site=North`.

/** Hive's list, and what no file system or S3 listing takes. */
// eslint-disable-next-line no-control-regex -- control characters are among them
const ESCAPED = /[\x00-\x1f\x7f"#%'*/:<=>?[\\\]^{|\ufffe\uffff]/g;
/** Five levels and a file's name then fit into a key. */
const MAX_VALUE_BYTES = 100;
const MAX_STEM_BYTES = 180;

function escaped(text: string): string {
  const percents = (character: string): string =>
    Buffer.from(character).toString("hex").toUpperCase().replace(/../g, "%$&");
  // Going through UTF-8 replaces half a surrogate pair, as the store would.
  return Buffer.from(text).toString().replace(ESCAPED, percents);
}

/** One folder. Empty text stands for null and for a missing value too. */
export function folderOf(name: string, value: string): string {
  const spelt = escaped(value) || NULL_VALUE;
  return `${name}=${Buffer.byteLength(spelt) > MAX_VALUE_BYTES ? `__LONG_${digest(value)}__` : spelt}`;
}

export function namesIn(partition: string): string[] {
  return partition.split("/").map((folder) => folder.slice(0, folder.indexOf("=")));
}

/** Undefined for a file that was stored without `partition_by`, whatever folders its upload's name has. */
export function partitionOf({ key, partitioned }: Pick<HarvestedFile, "key" | "partitioned">): string | undefined {
  return partitioned && partitionInKey(key);
}

/** The folders between `harvest/<id>/` and the file's name. */
export function partitionInKey(key: string): string {
  return key.split("/").slice(2, -1).join("/");
}

/** pyarrow and Spark pass over a file or folder whose name starts with `_` or a dot. */
export function unhidden(name: string): string {
  return name.replace(/(?<=^|\/)_/g, "%5F").replace(/(?<=^|\/)\./g, "%2E");
}

/** A source file's name inside a partition. Its slashes are escaped, or readers would take its folders for partitions. */
export function stemInPartition(name: string): string {
  const stem = unhidden(escaped(name));
  return Buffer.byteLength(stem) > MAX_STEM_BYTES ? digest(name) : stem;
}

export function fileNameIn(key: string): string {
  return key.slice(key.lastIndexOf("/") + 1);
}
