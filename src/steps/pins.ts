import { JsonCursor } from "../formats/json/cursor.js";
import { visitIndexed } from "../formats/json/indexes.js";
import { type ReadContext, RecordError } from "../formats/read-context.js";
import { reportMissingColumns } from "../formats/unmatched.js";
import type { CellWriter } from "../formats/values/cells.js";
import { leafWriter } from "../formats/values/leaf-writer.js";
import { hasIndex, pathKeys } from "../lib/path.js";
import { quote } from "../lib/words.js";
import { readOptionsOf } from "../schema/config/config.js";
import type { ColumnOptions } from "../schema/sources/read-options.js";
import { OutputBuffer } from "../workers/output-buffer.js";
import { pathStage } from "./path-stage.js";
import type { Step, StepWithPaths } from "./step.js";

interface Pin {
  path: string;
  keys: string[];
  write: CellWriter;
  found: boolean;
}

/** Applies `source.columns` to records that are already JSON. */
export const columnsStep: Step = (config) => {
  const { columns } = readOptionsOf(config);
  if (!columns) return undefined;
  return {
    setup: Object.keys(columns).some(hasIndex) ? undefined : { kind: "pins", columns },
    open: (readContext) => (readContext.pinsApplied ? undefined : pathStage(conversion(columns, readContext))),
  };
};

function conversion(columns: Record<string, ColumnOptions>, { notify, computedPins }: ReadContext): StepWithPaths {
  const pins = Object.entries(columns).map(([path, options]): Pin => ({
    path,
    keys: pathKeys(path),
    write: leafWriter(options),
    found: false,
  }));

  return {
    apply(record) {
      let converted = record;
      for (const pin of pins) {
        const result = convert(converted, pin);
        if (result instanceof RecordError) return new RecordError(`${quote(pin.path)}: ${result.reason}`);
        converted = result;
      }
      return converted;
    },
    unmatched: () => pins.filter(({ found }) => !found).map(({ path }) => path),
    report: (unmatched, present) => reportMissingColumns(unmatched, present, notify, computedPins),
  };
}

/** Converts the leaves that one pin names. A record in which none changes is not copied. */
function convert(record: Buffer, pin: Pin): Buffer | RecordError {
  const cursor = new JsonCursor(record);
  let out: OutputBuffer | undefined;
  let copiedTo = 0;
  let firstError: RecordError | undefined;

  function visit(depth: number): void {
    const wanted = pin.keys[depth];
    if (visitIndexed(cursor, wanted, () => visit(depth + 1))) return;
    if (cursor.isArray) return cursor.eachItem(() => visit(depth));
    pin.found ||= wanted === undefined;
    if (cursor.isLeaf) {
      if (wanted === undefined && !cursor.isNull) convertLeaf();
    } else if (wanted === undefined && !isXmlValue(new JsonCursor(record, cursor.at))) {
      firstError ??= new RecordError("it holds an object");
    } else {
      cursor.eachMember((key) => {
        if (key === (wanted ?? "#text")) visit(depth + 1);
      });
    }
  }

  function convertLeaf(): void {
    const start = cursor.at;
    cursor.skip();
    const leaf = record.toString("utf8", start, cursor.at);
    const json = pin.write(leaf);
    if (json instanceof RecordError) firstError ??= json;
    if (json instanceof RecordError || json === leaf) return;
    out ??= new OutputBuffer(new ArrayBuffer(2 * record.length));
    out.append(record, copiedTo, start);
    out.write(json);
    copiedTo = cursor.at;
  }

  visit(0);
  out?.append(record, copiedTo, record.length);
  return firstError ?? out?.contents() ?? record;
}

/** An XML element with attributes has its value under #text, or none at all. */
function isXmlValue(object: JsonCursor): boolean {
  let hasChildren = false;
  object.eachMember((key) => {
    hasChildren ||= !/^[@#]/.test(key);
  });
  return !hasChildren;
}
