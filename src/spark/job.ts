import type { SparkSession, SparkSource } from "../clients/spark.js";
import type { ReadContext } from "../formats/read-context.js";
import type { ConversionTask } from "../run/conversion.js";
import type { Reject } from "../schema/stored/reject.js";

/** Spark cannot give this file's records faithfully, so it is converted locally. The message says why. */
export class NotForSpark extends Error {}

export interface SparkJob extends ConversionTask {
  spark: SparkSession;
  readContext: ReadContext;
  /** The upload, as a source of this format. */
  upload(format: string, options?: Record<string, string>): SparkSource;
  /** Hands Spark some JSON Lines, by way of the staging area. */
  share(name: string, schema: string, lines: string[]): Promise<void>;
}

/** A query whose one column is the records in source order, and what to expect of it. */
export interface SparkPlan {
  query: string;
  records: number;
  bytesPerRecord: number;
  rejects: Reject[];
}

/** Parts are named by partition, so each partition must hold one contiguous range of the file, in file order. */
export function checkOrder(partitions: { partition: number; first: number; last: number }[]): void {
  partitions.sort((a, b) => a.partition - b.partition);
  if (partitions.some(({ first }, i) => i > 0 && first <= partitions[i - 1]!.last))
    throw new NotForSpark("Spark did not keep its rows in order");
}
