import { unescape } from "node:querystring";
import { HarvesterError } from "../lib/problem.js";
import { quote } from "../lib/words.js";

/** A Hive-style folder, such as `region=north`. */
export interface Partition {
  key: string;
  value: string | null;
}

export type PartitionType = "integer" | "string";

const PARTITION_FOLDER = /^([^=]+)=(.*)$/s;
export const NULL_VALUE = "__HIVE_DEFAULT_PARTITION__";
/** Writers pad months, days and hours to two digits. Any other leading zero belongs to a code. */
const INTEGER = /^(0\d?|-?[1-9]\d*)$/;

/** The partitions that a file lies in, outermost first. */
export function partitionsOf(path: string): Partition[] {
  if (!path.includes("=")) return [];
  return path
    .split("/")
    .slice(0, -1)
    .flatMap((folder) => {
      const [, key, value] = PARTITION_FOLDER.exec(folder) ?? [];
      if (key === undefined || value === undefined) return [];
      return [{ key: unescape(key), value: value === NULL_VALUE ? null : unescape(value) }];
    });
}

/** The trailing `key=value` folders of a list of folders. */
export function innermostPartitionFolders(folders: string[]): string[] {
  return folders.slice(folders.findLastIndex((folder) => !PARTITION_FOLDER.test(folder)) + 1);
}

/** The files of one source. A partition key has one type in all of them. */
export class Dataset {
  private textKeys?: Set<string>;

  /** `outer` is the source's files, where `paths` are the members of one of them. */
  constructor(
    private readonly paths: string[] = [],
    private readonly outer?: Dataset,
  ) {}

  /** As in pyarrow, a key is an integer if all its values are integers of 32 bits. */
  typeOf(key: string, value: string): PartitionType {
    if (this.outer?.typeOf(key, value) === "string") return "string";
    this.textKeys ??= new Set(
      this.paths
        .flatMap(partitionsOf)
        .filter((partition) => partition.value !== null && !isInt32(partition.value))
        .map((partition) => partition.key),
    );
    return isInt32(value) && !this.textKeys.has(key) ? "integer" : "string";
  }
}

/** Fails for a value that would give the key another type than it has in the records stored so far. */
export function partitionJson(key: string, value: string, type: PartitionType): string {
  if (type === "string") return JSON.stringify(value);
  if (INTEGER.test(value)) return String(BigInt(value));
  throw new HarvesterError(
    "PARTITION_INVALID",
    `its folder gives ${quote(key)} the value ${quote(value)}, and the folders of earlier files made that an integer`,
    'Pin its type to "string" in source.columns. Every upload is then converted again.',
  );
}

function isInt32(value: string): boolean {
  return INTEGER.test(value) && Number(value) === (Number(value) | 0);
}
