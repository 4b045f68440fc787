import * as layout from "../../formats/json/index-layout.js";
import { ABSENT, type JsonNode, type Key, ROOT } from "../../formats/json/lazy-record.js";
import { RecordError } from "../../formats/read-context.js";
import type { CellWriter } from "../../formats/values/cells.js";
import { leafWriter } from "../../formats/values/leaf-writer.js";
import { pathKeys } from "../../lib/path.js";
import type { ColumnOptions } from "../../schema/sources/read-options.js";
import { type CompiledStep, DEFERRED, type Findings, KEPT, REWRITTEN, type Verdict } from "./compiled-step.js";
import { PresentKeys } from "./present-keys.js";
import type { Workspace } from "./step-output.js";

const { ARRAY, NULL, OBJECT, RESPELT_KEY } = layout;

export interface PinsSetup {
  kind: "pins";
  columns: Record<string, ColumnOptions>;
}

interface Pin {
  path: string;
  keys: Key[];
  write: CellWriter;
  isFound: boolean;
}

/** A leaf, and what takes its place. */
interface Edit {
  node: JsonNode;
  json: string;
}

/** The compiled form of `source.columns`, for records that are JSON already. Its reference is steps/pins.ts. */
export class CompiledPins implements CompiledStep {
  private readonly pins: Pin[];
  private readonly textKey: Key;
  private readonly present: PresentKeys;
  private readonly edits: Edit[] = [];

  constructor(
    { columns }: PinsSetup,
    private readonly workspace: Workspace,
  ) {
    const { record } = workspace;
    this.pins = Object.entries(columns).map(([path, options]) => ({
      path,
      keys: pathKeys(path).map((name) => record.key(name)),
      write: leafWriter(options),
      isFound: false,
    }));
    this.textKey = record.key("#text");
    this.present = new PresentKeys(record);
  }

  apply(): Verdict {
    const { edits } = this;
    const { record, out } = this.workspace;
    if (record.flagsOf(ROOT) & RESPELT_KEY) return DEFERRED;
    this.present.sample();
    edits.length = 0;
    for (const pin of this.pins) if (!this.convert(ROOT, pin, 0)) return DEFERRED;
    if (edits.length === 0) return KEPT;

    edits.sort((a, b) => a.node - b.node);
    let copiedTo = record.startOf(ROOT);
    for (const { node, json } of edits) {
      // Two pins name this leaf, and the second must see what the first has made of it.
      if (record.startOf(node) < copiedTo) return DEFERRED;
      out.copy(copiedTo, record.startOf(node));
      out.json(json);
      copiedTo = record.endOf(node);
    }
    out.copy(copiedTo, record.endOf(ROOT));
    return REWRITTEN;
  }

  takeFindings(): Findings {
    const found = this.pins.filter(({ isFound }) => isFound).map(({ path }) => path);
    for (const pin of this.pins) pin.isFound = false;
    return { found, present: this.present.take() };
  }

  /** Adds the edits of one pin below a value. Returns false if the value does not fit. */
  private convert(node: JsonNode, pin: Pin, depth: number): boolean {
    const { record } = this.workspace;
    const kind = record.kindOf(node);
    if (kind === ARRAY) {
      for (let item = record.first(node); item < record.after(node); item = record.after(item))
        if (!this.convert(item, pin, depth)) return false;
      return true;
    }
    const isAtEnd = depth >= pin.keys.length;
    pin.isFound ||= isAtEnd;
    if (kind === OBJECT) {
      if (isAtEnd && !this.isXmlValue(node)) return false;
      const member = record.member(node, isAtEnd ? this.textKey : pin.keys[depth]!);
      return member === ABSENT || this.convert(member, pin, depth + 1);
    }
    if (!isAtEnd || kind === NULL) return true;
    const json = pin.write(record.json(node));
    if (json instanceof RecordError) return false;
    this.edits.push({ node, json });
    return true;
  }

  /** An XML element with attributes has its value under #text, or none at all. */
  private isXmlValue(object: JsonNode): boolean {
    const { record } = this.workspace;
    for (let member = record.first(object); member < record.after(object); member = record.after(member))
      if (!/^[@#]/.test(record.nameOf(member))) return false;
    return true;
  }
}
