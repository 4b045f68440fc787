import { expect, test } from "vitest";
import { stepsOf } from "../../../src/documents/workflow/rules/engine.js";
import { validateConfig } from "../../../src/index.js";
import { ruleOf, through } from "../../support/workflows.js";

const set = (field, value, when) => ({ type: "set-field", field, value, when });

test("one rule clears the owner and the next sets it, and the trace shows both in order", async () => {
  const { fields, progress } = await through(
    {
      rules: [
        { name: "intake", actions: [set("owner", "sales")] },
        {
          name: "clear",
          when: { field: "owner", exists: true },
          actions: [set("owner", null), set("was_owned", true)],
        },
        {
          name: "assign",
          when: { field: "owner", exists: false },
          actions: [set("owner", "legal"), set("late", 1, { field: "owner", equals: "sales" })],
        },
      ],
    },
    "text",
  );
  expect(fields).toEqual({ owner: "legal", was_owned: true });
  expect(progress.trace.slice(3, -1)).toEqual([
    {
      rule: "clear",
      action: "set-field",
      outcome: "ran",
      why: "owner exists",
      note: "owner is cleared",
      ms: expect.any(Number),
    },
    expect.objectContaining({ rule: "clear", note: "was_owned is set" }),
    expect.objectContaining({ rule: "assign", why: "owner does not exist", note: "owner is set" }),
    { rule: "assign", action: "set-field", outcome: "skipped", why: 'not (owner equals "sales")' },
  ]);
});

test("a later rule cannot bring back an earlier one, and drop ends the workflow", async () => {
  const rules = [
    { name: "a", when: { field: "x", equals: 2 }, actions: [set("x", 1)] },
    { name: "b", actions: [set("x", 2), { type: "drop" }, set("x", 3)] },
  ];
  const { steps, fields, reason, isIndexed } = await through({ rules }, "text");
  expect([steps.slice(2), fields, reason.code, isIndexed]).toEqual([
    ["a set-field skipped", "b set-field ran", "b drop ran"],
    { x: 2 },
    "SKIPPED",
    undefined,
  ]);
});

test.each([
  ["", "extract ocr index"],
  ["language", "extract ocr language index"],
  ["drop extract language", "drop extract ocr language index"],
  ["language ocr index drop", "extract language ocr index drop"],
])("the actions [%s] run as: %s", (placed, expected) => {
  const rules = placed
    .split(" ")
    .filter(Boolean)
    .map((type) => ({ actions: [{ type }] }));
  expect(
    stepsOf({ rules })
      .map(({ action }) => action.type)
      .join(" "),
  ).toBe(expected);
});

test.each([
  [{ field: "attrs.mime_type", equals: "text/plain" }, true],
  [{ field: "attrs.mime_type", equals: "text" }, false],
  [{ field: "content", contains: "TURBINE" }, true],
  [{ field: "content", matches: "^A t\\w+ hums" }, true],
  [{ field: "content", matches: "(a+)+$" }, false],
  [{ field: "attrs.size", greater_than: 10, at_most: 20 }, true],
  [{ field: "attrs.size", less_than: 20 }, false],
  [{ field: "metadata.raw.dc.pages", at_least: 12 }, true],
  [{ field: "metadata.raw.dc.pages", equals: 12 }, true],
  [{ field: "metadata.page_count", less_than: 1 }, false],
  [{ field: "metadata.title", exists: true }, false],
  [{ field: "metadata.created", before: "2026-06-13" }, false],
  [{ field: "metadata.created", after: "2026-06-13" }, false],
  [{ field: "metadata.created", after: "2026-06-13T09:00+02:00", before: "2026-06-14" }, true],
  [{ field: "tags", equals: "b" }, true],
  [{ field: "fields.tags", contains: "c" }, false],
  [{ field: "tags.constructor", exists: true }, false],
  [{ not: { field: "metadata.author", equals: "x" } }, true],
  [
    {
      any: [
        { field: "attrs.size", equals: 1 },
        {
          all: [
            { field: "tags", exists: true },
            { field: "file_name", contains: ".txt" },
          ],
        },
      ],
    },
    true,
  ],
  [
    {
      all: [
        { field: "attrs.size", equals: 1 },
        { field: "tags", exists: true },
      ],
    },
    false,
  ],
])("%j is %s", async (when, expected) => {
  const metadata = { title: "", created: new Date("2026-06-13T08:00:00Z"), raw: [{ name: "dc.pages", value: "12" }] };
  const { fields } = await through(
    ruleOf(set("tags", ["a", "b"]), set("hit", true, when)),
    `A turbine hums. ${"a".repeat(100)}!`,
    { metadata, attrs: { size: 20 } },
  );
  expect(fields.hit ?? false).toBe(expected);
});

test.each([
  [{ type: "redact" }, ".type", "Use one of"],
  [{ type: "drop", when: { field: "mime_type", equals: "a" } }, ".when.field", '"attrs.mime_type"'],
  [{ type: "drop", when: { any: [{ not: { field: "content", eqals: "a" } }] } }, ".when.any[0].not.eqals", '"equals"'],
  [{ type: "drop", when: { field: "content" } }, ".when", "Write"],
  [{ type: "drop", when: { field: "content", matches: "(a)\\1" } }, ".when.matches", "back references"],
  [{ type: "drop", when: { field: "metadata.created", before: "2026-02-30" } }, ".when.before", "Write it"],
  [{ type: "entities", patterns: [{ name: "p", pattern: "(?=a)" }] }, ".patterns[0].pattern", "lookahead"],
  [{ type: "entities", entities: [] }, "", "Name some"],
  [{ type: "entities", mode: "redact", replacement: "x" }, ".replacement", "replace"],
  [{ type: "boilerplate" }, "", "signature"],
  [{ type: "set-field", field: "owner" }, "", "null"],
  [{ type: "set-field", field: "content", value: "x" }, ".field", "another"],
  [{ type: "send-to-queue", queue: "harvester.jobs" }, ".queue", "cannot start"],
  [{ type: "send-to-queue", queue: "review" }, "", "after the last redaction"],
])("%j is refused", (action, path, hint) => {
  const workflow = ruleOf(action, { type: "entities", mode: "redact" });
  expect(
    validateConfig({ id: "a", source: { type: "file", format: "other" }, documents: { workflow } }).problems,
  ).toMatchObject([{ path: `documents.workflow.rules[0].actions[0]${path}`, hint: expect.stringContaining(hint) }]);
});
