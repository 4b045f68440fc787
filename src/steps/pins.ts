import type { JsonTree } from "../formats/json/tree.js";
import { type Notify, RecordError } from "../formats/read-context.js";
import { reportMissingColumns } from "../formats/unmatched.js";
import { leafWriter } from "../formats/values/leaf-writer.js";
import { pathKeys } from "../lib/path.js";
import { quote } from "../lib/words.js";
import { readOptionsOf } from "../schema/config/config.js";
import type { ColumnOptions } from "../schema/sources/read-options.js";
import type { Step, TreeStep } from "./step.js";
import { treeStage } from "./tree-stage.js";

/** Applies `source.columns` to records that are already JSON. */
export const columnsStep: Step = (config) => {
  const { columns } = readOptionsOf(config);
  if (!columns) return undefined;
  return {
    setup: { kind: "pins", columns },
    open: ({ pinsApplied, notify }) => (pinsApplied ? undefined : treeStage(conversion(columns, notify))),
  };
};

function conversion(columns: Record<string, ColumnOptions>, notify: Notify): TreeStep {
  const pins = Object.entries(columns).map(([path, options]) => ({
    path,
    keys: pathKeys(path),
    write: leafWriter(options),
    found: false,
  }));

  function convert(value: JsonTree, pin: (typeof pins)[number], depth: number): JsonTree | RecordError {
    if (Array.isArray(value)) {
      const items = value.map((item) => convert(item, pin, depth));
      return items.find((item) => item instanceof RecordError) ?? (items as JsonTree[]);
    }
    const key = pin.keys[depth];
    pin.found ||= key === undefined;
    if (typeof value === "string") return key !== undefined || value === "null" ? value : pin.write(value);
    // An XML element with attributes has its value under #text, or none at all.
    if (key === undefined && [...value.keys()].some((name) => !/^[@#]/.test(name)))
      return new RecordError("it holds an object");
    const member = value.get(key ?? "#text");
    const converted = member === undefined ? undefined : convert(member, pin, depth + 1);
    if (converted instanceof RecordError) return converted;
    return converted === undefined ? value : value.set(key ?? "#text", converted);
  }

  return {
    apply(record) {
      for (const pin of pins) {
        const result = convert(record, pin, 0);
        if (result instanceof RecordError) return new RecordError(`${quote(pin.path)}: ${result.reason}`);
      }
      return record;
    },
    unmatched: () => pins.filter(({ found }) => !found).map(({ path }) => path),
    report: (unmatched, present) => reportMissingColumns(unmatched, present, notify),
  };
}
