import { HarvesterError } from "../../lib/problem.js";
import type { Range } from "./log.js";

/**
 * The error for records that Harvester itself has lost or duplicated. The file or batch that they belong to is not
 * committed.
 */
export function unaccounted(detail: string): HarvesterError {
  return new HarvesterError(
    "RECORDS_UNACCOUNTED",
    `its records are not all accounted for: ${detail}`,
    "None of them was stored, and the next run or poll reads them again. This is a fault in Harvester: report it with this message.",
  );
}

/** Checks that ranges follow each other with no gap and no overlap. */
export class Coverage {
  /** `unit` is what the ranges count, in the singular. */
  constructor(
    private readonly unit: "byte" | "record",
    private reached = 0,
  ) {}

  add({ start, end }: Range): void {
    this.expect(start);
    this.reached = end;
  }

  /** Throws unless the ranges so far end at `position`. */
  expect(position: number): void {
    const { unit, reached } = this;
    if (position > reached) throw unaccounted(`${unit}s ${reached + 1} to ${position} are missing`);
    if (position < reached) throw unaccounted(`${unit}s ${position + 1} to ${reached} came twice`);
  }
}
