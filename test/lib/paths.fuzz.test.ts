import fc from "fast-check";
import { expect, test } from "vitest";
import { EACH, formatPath, tryParsePath } from "../../src/lib/path.js";
import { exactList, jsonOf } from "../../web/src/api/exact.js";
import { fieldTree, kept, keptOf, toggled } from "../../web/src/editor/field-choice.js";
import { check } from "../support/fuzz.js";
import { read } from "../support/read.js";

const awkward = (maxLength) => fc.string({ unit: fc.constantFrom(...'ab."\\[] é\n', "[]"), maxLength });

/** The documented grammar, read one character at a time. */
function referencePath(text) {
  const steps = [];
  for (let at = 0; ; at++) {
    let key;
    if (text[at] === '"') {
      for (key = "", at++; text[at] !== '"'; key += text[at++]) {
        if (at >= text.length || (text[at] === "\\" && !['"', "\\"].includes(text[++at]))) return undefined;
      }
      at++;
    }
    let rest = "";
    while (at < text.length && text[at] !== ".") rest += text[at++];
    const lists = [];
    for (; rest.endsWith("[]"); rest = rest.slice(0, -2)) lists.push(EACH);
    if (key !== undefined && rest !== "") return undefined;
    key ??= rest || undefined;
    if (key === undefined && (steps.length > 0 || lists.length === 0)) return undefined;
    steps.push(...(key === undefined ? [] : [key]), ...lists);
    if (at >= text.length) return steps;
  }
}

test("any text is the same path, or none, as for a plain reading of the grammar", () =>
  check(
    fc.property(awkward(10), (text) => void expect(tryParsePath(text)).toEqual(referencePath(text))),
    10_000,
  ));

test("any keys can be written as a path", () =>
  check(
    fc.property(fc.array(fc.oneof(awkward(5), fc.constant(EACH)), { minLength: 1, maxLength: 4 }), (steps) => {
      expect(tryParsePath(formatPath(steps))).toEqual(steps);
    }),
    5000,
  ));

test("whatever is ticked in the console, its table shows what a run stores", () => {
  const key = fc.constantFrom("a", "b", "c.d", '"e', "f[]", "");
  const { object } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom(1, "x", null),
      fc.array(tie("value"), { maxLength: 3 }),
      tie("object"),
    ),
    object: fc.dictionary(key, tie("value"), { minKeys: 1, maxKeys: 3 }),
  }));
  return check(
    fc.asyncProperty(
      fc.array(object, { minLength: 1, maxLength: 3 }),
      fc.array(fc.nat(), { maxLength: 4 }),
      async (records, clicks) => {
        const sample = exactList(JSON.stringify({ records }), "records");
        const root = fieldTree(sample);
        const below = ({ children }) => [...children.values()].flatMap((node) => [node, ...below(node)]);
        let fields;
        for (const node of clicks.map((click) => below(root).at(click % below(root).length))) {
          const wasKept = keptOf(fields, node) === "all";
          fields = toggled(fields, root, node);
          expect(keptOf(fields, node)).toBe(wasKept ? "none" : "all");
        }
        fc.pre(fields?.length !== 0);
        const stored = await read("json", JSON.stringify(records), { fields });
        expect(sample.map((record) => JSON.parse(jsonOf(kept(record, fields, []))))).toEqual(stored.records);
      },
    ),
    300,
  );
});
