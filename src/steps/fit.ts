import { foldName } from "../formats/drift.js";
import { JsonCursor } from "../formats/json/cursor.js";
import { type Notify, RecordError } from "../formats/read-context.js";
import { reportMissingColumns } from "../formats/unmatched.js";
import { fitted, nameOfPinned, takesAll } from "../formats/values/fit.js";
import { quote } from "../lib/words.js";
import { outputOf } from "../schema/config/config.js";
import { computedPinsOf, type OutputPin, outputPinsOf } from "../schema/config/output-pins.js";
import { pathStage } from "./path-stage.js";
import type { Step, StepWithPaths } from "./step.js";

/** Rejects a finished record if one of its values does not fit the type in which its pinned column is stored. */
export const fitStep: Step = (config) => {
  const pins = outputPinsOf(config).filter((pin) => !takesAll(pin));
  if (pins.length === 0) return undefined;
  const respells = outputOf(config).format === "parquet";
  const computed = computedPinsOf(config);
  return {
    setup: { kind: "fit", pins },
    open: ({ notify }) => ({ ...pathStage(fitting(pins, respells, computed, notify)), onlyJudges: true }),
  };
};

function fitting(pins: OutputPin[], respells: boolean, computed: string[], notify: Notify): StepWithPaths {
  const unmatched = new Set(computed);
  return {
    apply(record) {
      let result = record;
      for (const pin of pins) {
        const fit = fitColumn(result, pin, () => unmatched.delete(pin.path));
        if (fit instanceof RecordError) return fit;
        if (respells) result = fit;
      }
      return result;
    },
    unmatched: () => [...unmatched],
    report: (paths, present) => reportMissingColumns(paths, present, notify),
  };
}

function fitColumn(record: Buffer, pin: OutputPin, onFound: () => void): Buffer | RecordError {
  const cursor = new JsonCursor(record);
  const pieces: Buffer[] = [];
  let copiedTo = 0;
  let misfit: string | undefined;
  const isKey = (key: string, wanted: string): boolean =>
    key === wanted || (pin.isOfTable && foldName(key) === foldName(wanted));

  function visit(depth: number): void {
    const wanted = pin.keys[depth];
    if (cursor.isArray) return cursor.eachItem(() => visit(depth));
    if (wanted === undefined) onFound();
    if (cursor.isLeaf) {
      if (wanted === undefined && !cursor.isNull) fitLeaf();
      return;
    }
    cursor.eachMember((key) => {
      // An XML element with attributes has its value under #text.
      if (isKey(key, wanted ?? "#text")) visit(depth + 1);
      else if (wanted === undefined && !/^[@#]/.test(key)) misfit ??= "an object";
    });
  }

  function fitLeaf(): void {
    const start = cursor.at;
    const leaf = cursor.take().toString();
    const json = fitted(leaf, pin);
    if (json === undefined) misfit ??= quote(leaf.startsWith('"') ? (JSON.parse(leaf) as string) : leaf);
    if (json === undefined || json === leaf) return;
    pieces.push(record.subarray(copiedTo, start), Buffer.from(json));
    copiedTo = cursor.at;
  }

  visit(0);
  if (misfit) return new RecordError(`${quote(pin.path)}: ${misfit} does not fit ${nameOfPinned(pin)}`);
  return copiedTo === 0 ? record : Buffer.concat([...pieces, record.subarray(copiedTo)]);
}
