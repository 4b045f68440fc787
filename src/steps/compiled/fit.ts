import { foldName } from "../../formats/drift.js";
import * as layout from "../../formats/json/index-layout.js";
import { ABSENT, type JsonNode, type Key, type LazyRecord, ROOT } from "../../formats/json/lazy-record.js";
import { fitted } from "../../formats/values/fit.js";
import type { OutputPin } from "../../schema/config/output-pins.js";
import { type CompiledStep, DEFERRED, type Findings, KEPT, type Verdict } from "./compiled-step.js";

const { ARRAY, NULL, OBJECT, RESPELT_KEY } = layout;

export interface FitSetup {
  kind: "fit";
  pins: OutputPin[];
}

interface Column {
  pin: OutputPin;
  keys: Key[];
  isFound: boolean;
  /** How the last table that did not spell the column as its pin does has spelt it. */
  spelling?: string;
}

/** The compiled form of steps/fit.ts. It keeps a record whose pinned values fit as they are spelt. */
export class CompiledFit implements CompiledStep {
  private readonly columns: Column[];

  constructor(
    { pins }: FitSetup,
    private readonly record: LazyRecord,
  ) {
    this.columns = pins.map((pin) => ({ pin, keys: pin.keys.map((name) => record.key(name)), isFound: false }));
  }

  apply(): Verdict {
    if (this.record.flagsOf(ROOT) & RESPELT_KEY) return DEFERRED;
    for (const column of this.columns) if (!this.fits(ROOT, column, 0)) return DEFERRED;
    return KEPT;
  }

  takeFindings(): Findings {
    const found = this.columns.filter(({ isFound }) => isFound).map(({ pin }) => pin.path);
    for (const column of this.columns) column.isFound = false;
    return { found };
  }

  private fits(node: JsonNode, column: Column, depth: number): boolean {
    const { record } = this;
    const kind = record.kindOf(node);
    if (kind === ARRAY) {
      for (let item = record.first(node); item < record.after(node); item = record.after(item))
        if (!this.fits(item, column, depth)) return false;
      return true;
    }
    if (depth < column.keys.length) {
      if (kind !== OBJECT) return true;
      let member = record.member(node, column.keys[depth]!);
      if (member === ABSENT && column.pin.isOfTable) member = this.speltOtherwise(node, column);
      return member === ABSENT || this.fits(member, column, depth + 1);
    }
    column.isFound = true;
    if (kind === NULL) return true;
    if (kind === OBJECT) return false;
    const json = record.json(node);
    return fitted(json, column.pin) === json;
  }

  private speltOtherwise(row: JsonNode, column: Column): JsonNode {
    const { record } = this;
    const key = column.spelling === undefined ? undefined : record.knownKey(column.spelling);
    const known = key ? record.member(row, key) : ABSENT;
    if (known !== ABSENT) return known;
    const folded = foldName(column.pin.keys[0]!);
    for (let member = record.first(row); member < record.after(row); member = record.after(member)) {
      if (foldName(record.nameOf(member)) !== folded) continue;
      column.spelling = record.nameOf(member);
      return member;
    }
    return ABSENT;
  }
}
