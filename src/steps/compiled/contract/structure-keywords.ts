import * as layout from "../../../formats/json/index-layout.js";
import { ABSENT, type JsonNode, type Key, ROOT } from "../../../formats/json/lazy-record.js";
import { allOf, type Check, type CheckContext, type Keyword, NotCompiled, type Schema } from "./check.js";

const { ARRAY, NODE, OBJECT } = layout;

/** The keywords about objects and lists, and those that combine schemas. */
export const STRUCTURE_KEYWORDS: Record<string, Keyword> = {
  required(names: string[], context) {
    const { record } = context;
    const keys = names.map((name) => keyOf(name, context));
    return (node) => {
      if (record.kindOf(node) !== OBJECT) return true;
      spendOnLookups(keys.length, node, context);
      for (const key of keys) if (record.member(node, key) === ABSENT) return false;
      return true;
    };
  },
  properties(schemas: Schema, context) {
    const { record } = context;
    const properties = Object.entries(schemas).map(([name, schema]) => ({
      key: keyOf(name, context),
      check: context.compile(schema),
    }));
    return (node) => {
      if (record.kindOf(node) !== OBJECT) return true;
      spendOnLookups(properties.length, node, context);
      for (const { key, check } of properties) {
        const member = record.member(node, key);
        if (member !== ABSENT && !check(member)) return false;
      }
      return true;
    };
  },
  additionalProperties(schema: unknown, context, { properties = {} }) {
    const { record, hiddenKey } = context;
    const check = context.compile(schema);
    const isListed: (true | undefined)[] = [];
    for (const name of Object.keys(properties as Schema)) isListed[record.key(name).number] = true;
    const hidden = hiddenKey === undefined ? undefined : record.key(hiddenKey).number;
    return everyChild(OBJECT, context, (member, object) => {
      const key = record.keyNumberOf(member);
      return isListed[key] ?? ((key === hidden && object === ROOT) || check(member));
    });
  },

  items(schema: unknown, context) {
    if (Array.isArray(schema)) throw new NotCompiled("a list of schemas in items");
    return everyChild(ARRAY, context, context.compile(schema));
  },
  minItems: (least: number, context) => (node) =>
    context.record.kindOf(node) !== ARRAY || sizeOf(node, context) >= least,
  maxItems: (most: number, context) => (node) => context.record.kindOf(node) !== ARRAY || sizeOf(node, context) <= most,

  $ref: (pointer: string, context) => context.resolve(pointer),
  allOf: (schemas: unknown[], context) => allOf(branchesOf(schemas, context)),
  anyOf(schemas: unknown[], context) {
    const branches = branchesOf(schemas, context);
    return (node) => branches.some((check) => check(node));
  },
  oneOf(schemas: unknown[], context) {
    const branches = branchesOf(schemas, context);
    return (node) => branches.filter((check) => check(node)).length === 1;
  },
  not(schema: unknown, context) {
    const check = context.compile(schema);
    return (node) => !check(node);
  },
  if(condition: unknown, context, { then = true, else: otherwise = true }) {
    const [holds, ifSo, ifNot] = branchesOf([condition, then, otherwise], context) as [Check, Check, Check];
    return (node) => (holds(node) ? ifSo(node) : ifNot(node));
  },
  then: () => undefined,
  else: () => undefined,
};

function keyOf(name: string, { record, hiddenKey }: CheckContext): Key {
  if (name === "__proto__" || name === hiddenKey) throw new NotCompiled(`the property ${name}`);
  return record.key(name);
}

/** A lookup may walk all of an object's members. */
function spendOnLookups(count: number, object: JsonNode, context: CheckContext): void {
  const values = (context.record.after(object) - object) / NODE;
  context.spend(count * (1 + (values >> 5)));
}

function everyChild(kind: number, context: CheckContext, check: (child: JsonNode, parent: JsonNode) => boolean): Check {
  const { record } = context;
  return (node) => {
    if (record.kindOf(node) !== kind) return true;
    for (let child = record.first(node); child < record.after(node); child = record.after(child)) {
      context.spend(1);
      if (!check(child, node)) return false;
    }
    return true;
  };
}

function sizeOf(array: JsonNode, context: CheckContext): number {
  const { record } = context;
  let size = 0;
  for (let item = record.first(array); item < record.after(array); item = record.after(item)) size++;
  context.spend(size);
  return size;
}

function branchesOf(schemas: unknown[], context: CheckContext): Check[] {
  return schemas.map((schema) => {
    const check = context.compile(schema);
    return (node) => {
      context.spend(1);
      return check(node);
    };
  });
}
