import { CLOSE_BRACE, CLOSE_BRACKET, COMMA, OPEN_BRACE, OPEN_BRACKET } from "../../formats/ascii.js";
import * as layout from "../../formats/json/index-layout.js";
import { ABSENT, type JsonNode, type Key, ROOT } from "../../formats/json/lazy-record.js";
import { parseTree, stringifyTree } from "../../formats/json/tree.js";
import { pathKeys } from "../../lib/path.js";
import { type CompiledStep, DEFERRED, type Findings, REWRITTEN, type Verdict } from "./compiled-step.js";
import { PresentKeys } from "./present-keys.js";
import type { Constant, Workspace } from "./step-output.js";

const { ARRAY, NULL, OBJECT, RESPELT_KEY } = layout;

export interface FieldsSetup {
  kind: "fields";
  /** The paths that the config names. */
  fields: string[];
  /** The paths of keys that Harvester added, which are kept too. */
  added: string[];
  /** Whether a record with none of `fields` is rejected. */
  needsOne: boolean;
}

interface Selection {
  name: string;
  key: Key;
  /** `,"name":` */
  label: Constant;
  /** Whether a path ends here, which keeps everything below. */
  isWhole: boolean;
  /** The entries of `fields` that end here. */
  fields: string[];
  isFound: boolean;
  children: Selection[];
}

/** The compiled form of `fields`. Its reference is formats/json/select.ts. */
export class CompiledFields implements CompiledStep {
  private readonly root: Selection;
  private readonly ends: Selection[];
  private readonly present: PresentKeys;
  private hasField = false;

  constructor(
    private readonly setup: FieldsSetup,
    private readonly workspace: Workspace,
  ) {
    this.root = this.newSelection("");
    this.ends = setup.fields.map((field) => this.add(field));
    setup.fields.forEach((field, i) => this.ends[i]!.fields.push(field));
    for (const path of setup.added) this.add(path);
    this.present = new PresentKeys(workspace.record);
  }

  apply(): Verdict {
    const { record } = this.workspace;
    if (record.kindOf(ROOT) < ARRAY) return DEFERRED;
    this.present.sample();
    this.hasField = false;
    this.write(ROOT, this.root);
    return this.setup.needsOne && !this.hasField ? DEFERRED : REWRITTEN;
  }

  takeFindings(): Findings {
    const found = this.ends.flatMap(({ isFound, fields }) => (isFound ? fields : []));
    for (const end of this.ends) end.isFound = false;
    return { found, present: this.present.take() };
  }

  private newSelection(name: string): Selection {
    const { record, out } = this.workspace;
    const label = out.constant(`,${JSON.stringify(name)}:`);
    return { name, key: record.key(name), label, isWhole: false, fields: [], isFound: false, children: [] };
  }

  private add(path: string): Selection {
    let selection = this.root;
    for (const name of pathKeys(path)) {
      const { children } = selection;
      const known = children.find((child) => child.name === name);
      selection = known ?? this.newSelection(name);
      if (!known) children.push(selection);
    }
    selection.isWhole = true;
    return selection;
  }

  /** Returns false, having written nothing, if the value is a leaf where the paths go on. */
  private write(node: JsonNode, selection: Selection): boolean {
    const { record, out } = this.workspace;
    selection.isFound = true;
    if (selection.fields.length > 0) this.hasField = true;
    const start = out.at;
    const kind = record.kindOf(node);
    // The paths below a whole value are walked too, to see whether they are found.
    if (selection.children.length > 0) {
      if (kind === OBJECT) this.writeMembers(node, selection);
      else if (kind === ARRAY) this.writeItems(node, selection);
      else if (kind === NULL) out.copyValue(node);
      if (!selection.isWhole) return out.at > start;
      out.at = start;
    }
    this.writeWhole(node);
    return true;
  }

  private writeMembers(object: JsonNode, { children }: Selection): void {
    const { record, out } = this.workspace;
    const start = out.at;
    for (const child of children) {
      const member = record.member(object, child.key);
      if (member === ABSENT) continue;
      const before = out.at;
      out.copyConstant(child.label);
      if (!this.write(member, child)) out.at = before;
    }
    if (out.at === start) out.byte(OPEN_BRACE);
    // The first label's comma becomes the opening brace.
    record.bytes[start] = OPEN_BRACE;
    out.byte(CLOSE_BRACE);
  }

  private writeItems(array: JsonNode, selection: Selection): void {
    const { record, out } = this.workspace;
    out.byte(OPEN_BRACKET);
    for (let item = record.first(array); item < record.after(array); item = record.after(item)) {
      if (item > record.first(array)) out.byte(COMMA);
      if (!this.write(item, selection)) out.json("null");
    }
    out.byte(CLOSE_BRACKET);
  }

  private writeWhole(node: JsonNode): void {
    const { record, out } = this.workspace;
    if (record.flagsOf(node) & RESPELT_KEY) out.json(stringifyTree(parseTree(record.json(node))));
    else out.copyValue(node);
  }
}
