import { type LazyRecord, ROOT } from "../../../formats/json/lazy-record.js";
import { type CompiledStep, DEFER, DEFERRED, KEPT, type Verdict } from "../compiled-step.js";
import { allOf, type Check, type CheckContext, type Keyword, NotCompiled, type Schema } from "./check.js";
import { STRUCTURE_KEYWORDS } from "./structure-keywords.js";
import { VALUE_KEYWORDS } from "./value-keywords.js";

export interface ContractSetup {
  kind: "contract";
  schema: Schema;
  isTenants: boolean;
  hiddenKey?: string;
}

const KEYWORDS = new Map<string, Keyword>(Object.entries({ ...VALUE_KEYWORDS, ...STRUCTURE_KEYWORDS }));
const ANNOTATIONS = /^(title|description|default|examples|deprecated|readOnly|writeOnly|definitions|\$defs|\$comment)$/;
const DEFINITION = /^#\/(\$defs|definitions)\/([\w.-]+)$/;

// A record's budget of work grows with its size. One that needs more is deferred, since the reference has a time limit.
const BASE_WORK = 500;
const WORK_A_BYTE = 4;
const MAX_REF_DEPTH = 100;

/** The compiled form of `contract`. It only tells that a record meets the contract: ajv words each breach. */
export class CompiledContract implements CompiledStep, CheckContext {
  readonly isTenants: boolean;
  readonly hiddenKey?: string;
  private readonly root: Schema;
  private readonly check: Check;
  private readonly definitions = new Map<string, { check?: Check }>();
  private budget = 0;
  private refDepth = 0;

  /** Throws `NotCompiled` for a contract that has no compiled form. */
  constructor(
    { schema, isTenants, hiddenKey }: ContractSetup,
    readonly record: LazyRecord,
  ) {
    const { $schema, $id, ...root } = schema;
    this.isTenants = isTenants;
    this.hiddenKey = hiddenKey;
    this.root = root;
    this.check = this.compile(root);
  }

  apply(): Verdict {
    const { record } = this;
    this.budget = BASE_WORK + WORK_A_BYTE * (record.endOf(ROOT) - record.startOf(ROOT));
    this.refDepth = 0;
    return this.check(ROOT) ? KEPT : DEFERRED;
  }

  spend(work: number): void {
    this.budget -= work;
    if (this.budget < 0) throw DEFER;
  }

  compile(schema: unknown): Check {
    if (typeof schema === "boolean") return () => schema;
    const checks = Object.entries(schema as Schema).flatMap(([name, value]) => {
      if (ANNOTATIONS.test(name)) return [];
      const keyword = KEYWORDS.get(name);
      if (!keyword) throw new NotCompiled(`the keyword ${name}`);
      return keyword(value as never, this, schema as Schema) ?? [];
    });
    return allOf(checks);
  }

  resolve(pointer: string): Check {
    const definition = this.definitions.get(pointer) ?? this.define(pointer);
    return (node) => {
      this.spend(1);
      if (++this.refDepth > MAX_REF_DEPTH) throw DEFER;
      const holds = definition.check!(node);
      this.refDepth--;
      return holds;
    };
  }

  /** The definition is listed before it is compiled, since it may refer to itself. */
  private define(pointer: string): { check?: Check } {
    const [, group = "", name = ""] = DEFINITION.exec(pointer) ?? [];
    const schemas = (this.root[group] ?? {}) as Schema;
    if (pointer !== "#" && !Object.hasOwn(schemas, name)) throw new NotCompiled(`the $ref ${pointer}`);
    const definition: { check?: Check } = {};
    this.definitions.set(pointer, definition);
    definition.check = this.compile(pointer === "#" ? this.root : schemas[name]);
    return definition;
  }
}
