import { hash } from "node:crypto";
import fc from "fast-check";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { BatchHasher } from "../../../src/handlers/api/batch-hasher.js";
import { CursorRules, isBefore } from "../../../src/handlers/api/cursor.js";
import { Deduplicator } from "../../../src/handlers/api/deduplicator.js";
import { IncrementalFilter } from "../../../src/handlers/api/incremental-filter.js";
import { overlap } from "../../../src/handlers/api/overlap.js";
import { quickCursor } from "../../../src/handlers/api/quick-cursor.js";
import { DedupeIndex } from "../../../src/handlers/dedupe-index.js";
import { apiWorld } from "../../support/api.js";
import { check } from "../../support/fuzz.js";

const oneOf = (...values) => fc.constantFrom(...values);
const joined = (...parts) => fc.tuple(...parts).map((texts) => texts.join(""));

function pageOf(lines) {
  const bytes = Buffer.from(lines.map((line) => `${line}\n`).join(""));
  const block = { lines: bytes, count: lines.length, rejects: [], origin: (index) => ({ raw: lines[index] }) };
  return { blocks: () => [block], sample: lines };
}

/** Plays polls of pages of lines, and returns all that the filter gives and stores. */
async function play(polls, { number = 0, key = ["id"], fields = [], incremental, pagination, floor, token }, fastPath) {
  const cursors = incremental && new CursorRules(incremental);
  const results = [];
  let stored = [];
  for (const [poll, pages] of polls.entries()) {
    const dedupeIndex = new DedupeIndex(poll + 1);
    for (const line of stored) dedupeIndex.load(line);
    const state = { skipped: 0, distinct: 0, changed: 0, found: [] };
    const identities = [{ number, key, fields }];
    const rules = { dedupeIndex, identities, cursors, floor: floor && cursors?.read(floor), fastPath };
    const filter = new IncrementalFilter({ incremental, pagination }, rules, state);
    try {
      for (const lines of pages) {
        const fetched = { page: pageOf(lines), reply: { traits: { infersTypes: false } }, token };
        for await (const block of filter.filter(fetched, Date.UTC(2026, 2, 2))) {
          const origins = Array.from({ length: block.count }, (_, index) => `${block.origin(index).raw}\n`);
          expect(origins.join("") === block.lines.toString(), "each origin is that of its line").toBe(true);
          results.push({ lines: block.lines.toString(), state: structuredClone(state) });
        }
      }
    } catch (error) {
      if (!error.hint) throw error;
      results.push({ code: error.code, message: error.message });
    }
    stored = [...dedupeIndex.lines(() => true)];
    results.push({ stored, changes: [...dedupeIndex.takeChanges()] });
  }
  return results;
}

async function expectSame(polls, options) {
  expect(await play(polls, options, true)).toEqual(await play(polls, options, false));
}

describe("the incremental filter gives the same with and without its fast path", () => {
  const name = oneOf(
    "id",
    "a",
    "b",
    "B",
    "",
    "é",
    "\\u00e9",
    "\\u0069d",
    "#text",
    "10",
    "9",
    "😀",
    "￮",
    "\\ud800",
    'q\\"',
  );
  const leaf = oneOf("1", "2", "1.0", "-0", '"1"', '""', "null", "true", '"ü"', '"\\u00fc"', '"a,}"', "1".repeat(20));
  const objectOf = (members) => `{${members.map(([key, value]) => `"${key}":${value}`).join(",")}}`;
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      leaf,
      leaf,
      fc.array(tie("value"), { maxLength: 2 }).map((items) => `[${items.join(",")}]`),
      fc.array(fc.tuple(name, tie("value")), { maxLength: 4 }).map(objectOf),
    ),
  }));
  const TIMES = ["01T10:00:00Z", "01T12:00:00+02:00", "01T10:00:00.0001Z", "01T10:00:00.0002Z", "01", "03", "01 9:30"];
  const time = oneOf(...TIMES.map((rest) => `"2026-03-${rest}"`));
  const usual = fc
    .tuple(value, fc.oneof(time, time, oneOf("null", '""', "[1]")), value, value)
    .chain(([id, at, a, b]) => fc.shuffledSubarray(Object.entries({ id, at, a, b }), { minLength: 3 }))
    .map(objectOf);
  const path = oneOf("id", "a", "a.id", "a.b", "b.a.b", "é");
  const options = fc.record({
    number: oneOf(0, 12),
    key: fc.oneof(fc.constant(["id"]), fc.uniqueArray(path, { maxLength: 2 })),
    fields: fc.array(path, { maxLength: 3 }),
    incremental: oneOf(undefined, { cursor_path: "at" }),
    pagination: oneOf(undefined, { type: "page" }, { type: "keyset", cursor_path: "id" }),
    floor: fc.option(time, { nil: undefined }),
    token: oneOf(undefined, "1"),
  });

  test("for random records that come again and again", async () => {
    const polls = fc
      .array(fc.oneof(usual, usual, value), { minLength: 1, maxLength: 10 })
      .chain((records) => fc.array(fc.array(fc.array(oneOf(...records)), { maxLength: 3 }), { maxLength: 3 }));
    await check(fc.asyncProperty(polls, options, expectSame), 600);
  });

  test("for records that are long, deep, or have ever new keys", async () => {
    const keysOf = (id, length) => Array.from({ length: 200 }, (_, i) => [`${id}-${i}`.padEnd(length, "x"), i]);
    const lines = [
      `{"id":1,"a":[${"1,".repeat(60_000)}1]}`,
      `{"id":2,"a":"${"x".repeat(1_500_000)}"}`,
      `{"id":"${"k".repeat(600)}"}`,
      ...Array.from({ length: 700 }, (_, id) => `{"id":"${"k".repeat(id % 500)}","a":${id}}`),
      ...Array.from({ length: 700 }, (_, id) => `{"id":${id}}`),
      `{"id":3,"a":${"[".repeat(70)}${"]".repeat(70)}}`,
      ...Array.from({ length: 120 }, (_, id) => objectOf([["id", id], ...keysOf(id, id < 90 ? 1 : 300)])),
    ];
    await expectSame([[lines, lines]], {});
    await expectSame([[lines]], { key: [] });
    await expectSame([[lines]], { fields: ["a.b"] });
  });
});

describe("a quick cursor", () => {
  const digits = (minLength, maxLength) => fc.string({ unit: oneOf(..."0123456789"), minLength, maxLength });
  const upTo = (max) => fc.integer({ min: 0, max }).map((number) => String(number).padStart(2, "0"));
  const fraction = fc.oneof(fc.constant(""), joined(oneOf(".", ".", ".", ","), digits(0, 20)));
  const offset = joined(oneOf("+", "-"), upTo(24), oneOf(":", ""), upTo(60));
  const zone = fc.oneof(oneOf("", "Z", "z", "+02"), offset);
  const clock = joined(oneOf("T", " "), upTo(24), oneOf(":"), upTo(60), oneOf(":"), upTo(61), fraction, zone);
  const day = fc.oneof(upTo(32), oneOf("01", "29", "30", "31"));
  const date = joined(oneOf("1969", "1970", "2000", "2024", "2026", "2100"), oneOf("-"), upTo(13), oneOf("-"), day);
  const time = joined(date, fc.oneof(clock, clock, fc.constant(""))).map((text) => `"${text}"`);
  const number = joined(oneOf("", "", "", "-"), fc.oneof(digits(1, 12), digits(13, 32)), fraction);
  const leaf = fc.oneof(
    time,
    number,
    number.map((text) => `"${text}"`),
  );
  const format = oneOf(undefined, undefined, "iso", "number", "unix", "unix-ms", "text", "YYYY-DD-MM");

  test("is the cursor that the rules read, and sorts as its exact order does", () => {
    let compared = 0;
    const property = fc.property(fc.array(leaf, { maxLength: 8 }), format, (leaves, cursor_format) => {
      const rules = new CursorRules({ cursor_path: "at", cursor_format });
      const cursors = leaves.flatMap((leaf) => quickCursor(leaf, rules) ?? []);
      for (const cursor of cursors) {
        const { kind, rough, order } = rules.read(cursor.leaf);
        expect({ kind: cursor.kind, rough: cursor.rough }).toEqual({ kind, rough });
        for (const other of cursors.filter((other) => other.kind === kind))
          expect(isBefore(cursor, other)).toBe(order < other.order);
        compared++;
      }
    });
    check(property, 2000);
    expect(compared).toBeGreaterThan(500);
  });
});

test("a batch of messages of any lengths gets the digests that Node gives", () => {
  const source = Buffer.alloc(64 * 1024);
  const hasher = new BatchHasher(source, 7, 20);
  const message = fc.nat(600).chain((length) => fc.uint8Array({ minLength: length, maxLength: length }));
  const expectDigests = (messages) => {
    let at = 7;
    for (const [i, bytes] of messages.entries()) {
      source.set(bytes, at);
      at = hasher.add(at, at + bytes.length, 3 * i);
    }
    hasher.flush(at);
    const digests = Buffer.from(hasher.digests.buffer, hasher.digests.byteOffset, 12 * messages.length);
    expect(digests.toString("hex")).toBe(messages.map((bytes) => hash("sha256", bytes).slice(0, 24)).join(""));
  };
  for (let length = 600; length >= 0; length--) expectDigests([Buffer.alloc(length, length)]);
  check(fc.property(fc.array(message, { maxLength: 20 }), expectDigests), 50);
});

test("pages overlap only if a line is the same, whatever its checksum", async () => {
  // The last bytes of a line are not in its checksum.
  const lines = fc.array(
    oneOf('{"id":1}', '{"id":10}', '{"id":100}', '{"id":101}', '{"id":1001}', '{"id":1002}', "1", "2"),
  );
  await check(
    fc.asyncProperty(lines, lines, async (before, now) => {
      expect(await overlap(pageOf(before), pageOf(now))).toBe(now.some((line) => before.includes(line)));
    }),
  );
});

test.each([
  ["ISO times", (n) => new Date(1.7e12 + 1000 * n).toISOString()],
  ["times with microseconds and a zone", (n) => `2026-03-01 10:00:00.${String(n).padStart(3, "0")}456+0200`],
  ["one time for all", () => "2026-03-01T10:00:00Z"],
  ["Unix times", (n) => 1_700_000_000 + n, "unix"],
  ["long ids", (n) => String(1234567890123456789n + 4_194_304n * BigInt(n))],
])("ordinary records with %s stay on the fast path", async (_, cursorOf, cursor_format = undefined) => {
  const data = Array.from({ length: 300 }, (_, id) => ({
    id: `cus_${id}`,
    meta: { updated: cursorOf(id) },
    name: 'Zoë "Z"',
    lines: [{ sku: id }, { sku: 2, note: null }],
    ...(id % 3 === 0 && { größe: 1.5 }),
  }));
  const world = await apiWorld(() => JSON.stringify({ data }, null, 2));
  const parsed = vi.spyOn(Deduplicator.prototype, "meet");
  const read = vi.spyOn(CursorRules.prototype, "read");
  onTestFinished(() => vi.restoreAllMocks());
  const source = { records_path: "data", incremental: { cursor_path: "meta.updated", cursor_format } };
  await world.run(source, { key: ["id"], fields: ["id", "lines.sku"] });
  expect(await world.ids()).toHaveLength(300);
  // The first record shows that the paths exist.
  expect(parsed).toHaveBeenCalledTimes(1);
  expect(read.mock.calls.length).toBeLessThan(8);

  await world.run(source, { key: ["id"], fields: ["id", "lines.sku"] }, { tuning: { fastPath: false } });
  expect(await world.ids()).toHaveLength(300);
  expect(read.mock.calls.length).toBeGreaterThan(300);
});
