import { type Static, Type } from "@sinclair/typebox";
import { EACH, parsePath } from "../../lib/path.js";
import { quote } from "../../lib/words.js";
import { oneOf, section, text } from "./building-blocks.js";
import type { Fault, KeyPath } from "./fault.js";

const PartitionLevel = section({
  name: Type.String({
    pattern: "^[A-Za-z][A-Za-z0-9_]{0,31}$",
    description: "The name in the folder's `name=value`: up to 32 letters, digits and `_`, starting with a letter.",
    examples: ["day"],
  }),
  path: Type.Optional(text("The field of the stored record. Without it, `by` takes the time of harvest.", "ts")),
  by: Type.Optional(
    oneOf(["hour", "day", "month", "year"], {
      description: "Reads the field as a time. Without it, its value counts.",
    }),
  ),
  timezone: Type.Optional(text("The zone whose calendar `by` follows. Default: UTC.", "Europe/Athens")),
});

/** One level of folders. */
export type PartitionLevel = Static<typeof PartitionLevel>;

export const PartitionBy = Type.Array(PartitionLevel, {
  minItems: 1,
  maxItems: 5,
  description: "Stores records in [folders](partitions.md) such as `day=2026-06-13/site=North/`, outermost first.",
  examples: [[{ name: "day", path: "ts", by: "day" }]],
});

/** Whether the records themselves decide their partitions, and not only the time of harvest. */
export function splitsRecords(levels: PartitionLevel[] = []): boolean {
  return levels.some(({ path }) => path !== undefined);
}

export function* partitionFaults(levels: PartitionLevel[]): Generator<Fault> {
  for (const [index, { name, path, by, timezone }] of levels.entries()) {
    const at: KeyPath = ["output", "partition_by", index];
    if (levels.findIndex((level) => level.name.toLowerCase() === name.toLowerCase()) < index)
      yield { at: [...at, "name"], message: `${quote(name)} is used twice`, hint: "Give each level its own name." };
    if (path === undefined && by === undefined) {
      const hint = 'Give "path" for a field of the record, or "by" alone for the time of harvest.';
      yield { at, message: "has neither path nor by", hint };
    }
    if (path !== undefined && parsePath(path).includes(EACH)) {
      const hint = "A record lies in one partition. Name one value, or explode the list.";
      yield { at: [...at, "path"], message: `${quote(path)} names every element of a list`, hint };
    }
    if (timezone === undefined) continue;
    if (by === undefined)
      yield { at: [...at, "timezone"], message: "has no effect without by", hint: 'Remove it, or add "by".' };
    else if (!isTimeZone(timezone))
      yield { at: [...at, "timezone"], message: "is not a time zone", hint: "Give a name such as Europe/Athens." };
  }
}

function isTimeZone(timeZone: string): boolean {
  try {
    new Intl.DateTimeFormat("en-US", { timeZone });
    return true;
  } catch {
    return false;
  }
}
