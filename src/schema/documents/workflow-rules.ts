import { linearRegex } from "../../lib/linear-regex.js";
import { messageOf } from "../../lib/problem.js";
import { startTimeOf } from "../../lib/units.js";
import { nearest, quote, quoteAll } from "../../lib/words.js";
import type { Fault, KeyPath } from "../config/fault.js";
import { schemaChecker } from "../config/schema-faults.js";
import {
  type Action,
  actionsOf,
  type Condition,
  ConditionKeys,
  isRedaction,
  MAX_ACTIONS,
  type Workflow,
} from "./workflow.js";

const MAX_DEPTH = 20;
const DOCUMENT_FIELDS = [
  ..."content file_name pipeline parent path document.content document.characters".split(" "),
  ..."name mime_type extension size md5 sha256 modified_at harvested_at".split(" ").map((key) => `attrs.${key}`),
  ..."title author created modified page_count".split(" ").map((key) => `metadata.${key}`),
];
/** What actions add. */
const FINDINGS = ["language", "languages", "entities", "signatures", "thread", "expressions", "speech"];
const RESERVED = [
  ...DOCUMENT_FIELDS.map((field) => field.split(".")[0]!),
  ...FINDINGS.slice(1),
  "fields",
  "constructor",
];

/** The rules that a JSON Schema cannot state, for a workflow that has passed it. */
export function* workflowFaults(workflow: Workflow, base: KeyPath = []): Generator<Fault, void, undefined> {
  const actions = actionsOf(workflow);
  if (actions.length > MAX_ACTIONS)
    return yield { at: [...base, "rules"], message: `has more than ${MAX_ACTIONS} actions`, hint: "Join some." };
  const own = [
    ...FINDINGS,
    ...actions.flatMap((action) => (action.type === "set-field" ? action.field.replace(/^fields\./, "") : [])),
  ];
  const checkKeys = schemaChecker(ConditionKeys);
  const lastRedaction = actions.findLastIndex(isRedaction);

  function* fieldFaults(field: string, at: KeyPath): Generator<Fault, void, undefined> {
    const isOwn = own.includes(field.replace(/^fields\./, "").split(".")[0]!);
    if (isOwn || DOCUMENT_FIELDS.includes(field) || field.startsWith("metadata.raw.")) return;
    const known = [...DOCUMENT_FIELDS, ...own];
    const guess = known.find((one) => one.endsWith(`.${field}`)) ?? nearest(field, known);
    const hint = guess
      ? `Did you mean "${guess}"?`
      : `Use one that a set-field action sets, or one of: ${quoteAll(known, 40)}.`;
    yield { at, message: `${quote(field)} is no field of a document`, hint };
  }

  function* conditionFaults(condition: Condition, at: KeyPath, depth = 0): Generator<Fault, void, undefined> {
    if (depth > MAX_DEPTH) return yield { at, message: "is nested too deeply", hint: `Use up to ${MAX_DEPTH} levels.` };
    const faults = checkKeys(condition);
    if (faults.length > 0) return yield* faults.map((fault) => ({ ...fault, at: [...at, ...fault.at] }));
    const { all = [], any = [], not, field, ...tests } = condition;
    if (Object.keys(condition).length === 0 || (field === undefined) !== (Object.keys(tests).length === 0)) {
      const hint = 'Write {"field": "attrs.size", "greater_than": 1000}, or use "all", "any" or "not".';
      yield { at, message: "needs a field and a test of it", hint };
    }
    if (field !== undefined) yield* fieldFaults(field, [...at, "field"]);
    if (tests.matches !== undefined) yield* patternFaults(tests.matches, [...at, "matches"]);
    for (const key of ["before", "after"] as const)
      if (tests[key] && Number.isNaN(startTimeOf(tests[key])))
        yield { at: [...at, key], message: "is not a real date", hint: "Write it as in 2027-01-31." };
    for (const [key, list] of Object.entries({ all, any }))
      for (const [i, inner] of list.entries()) yield* conditionFaults(inner, [...at, key, i], depth + 1);
    if (not) yield* conditionFaults(not, [...at, "not"], depth + 1);
  }

  for (const [r, rule] of workflow.rules.entries()) {
    if (rule.when) yield* conditionFaults(rule.when, [...base, "rules", r, "when"]);
    for (const [a, action] of rule.actions.entries()) {
      const at = [...base, "rules", r, "actions", a];
      if (action.when) yield* conditionFaults(action.when, [...at, "when"]);
      if (action.type === "set-field" && action.from) yield* fieldFaults(action.from, [...at, "from"]);
      if (action.type === "send-to-queue" && actions.indexOf(action) < lastRedaction)
        yield { at, message: "would send text that a later action redacts", hint: "Put it after the last redaction." };
      yield* actionFaults(action, at);
    }
  }
}

function* actionFaults(action: Action, at: KeyPath): Generator<Fault, void, undefined> {
  if (action.type === "set-field") {
    if ((action.value === undefined) === (action.from === undefined))
      yield { at, message: 'needs one of "value" and "from"', hint: 'To clear the field, give "value": null.' };
    if (RESERVED.includes(action.field.replace(/^fields\./, "")))
      yield { at: [...at, "field"], message: "is a name that Harvester uses", hint: "Choose another." };
  }
  if (action.type !== "entities" && action.type !== "boilerplate") return;
  if (action.replacement !== undefined && action.mode !== "replace")
    yield { at: [...at, "replacement"], message: "has no effect in this mode", hint: 'Set "mode": "replace".' };
  if (action.type === "boilerplate") {
    const isNamed = Boolean(action.expressions?.length) || Boolean(action.tags?.length);
    if (isNamed !== ((action.find ?? "expressions") === "expressions"))
      yield {
        at,
        message: "must look for one kind of text",
        hint: 'Give "find": "signature" or "thread", or else "expressions" or "tags".',
      };
    return;
  }
  const { entities, patterns, words } = action;
  if ((entities ?? patterns ?? words) && [entities, patterns, words].every((list) => !list?.length))
    yield { at, message: "looks for nothing", hint: "Name some entities, patterns or words." };
  for (const [i, { pattern }] of (patterns ?? []).entries())
    yield* patternFaults(pattern, [...at, "patterns", i, "pattern"]);
  for (const [i, list] of (words ?? []).entries()) {
    const blank = list.words.findIndex((word) => !/[\p{L}\p{N}]/u.test(word));
    if (blank >= 0)
      yield {
        at: [...at, "words", i, "words", blank],
        message: "has no letter or digit",
        hint: "Use a pattern for it.",
      };
  }
}

export function* patternFaults(pattern: string, at: KeyPath): Generator<Fault, void, undefined> {
  try {
    linearRegex(pattern);
  } catch (error) {
    yield {
      at,
      message: `cannot be used: ${messageOf(error)}`,
      hint: "Write a regular expression without lookahead, lookbehind or back references.",
    };
  }
}
