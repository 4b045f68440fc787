import { describe, expect, test } from "vitest";
import { parseTree } from "../../../src/formats/json/tree.js";
import { Deduplicator, identitiesOf } from "../../../src/handlers/api/deduplicator.js";
import { DedupeIndex } from "../../../src/handlers/dedupe-index.js";

/** Returns a function that plays one poll and gives each record's verdict. Only the stored index passes between polls. */
function newPipeline(config = {}, { isInferred = false } = {}) {
  const [identity] = identitiesOf(config);
  let polls = 0;
  let stored = [];
  return (...records) => {
    const index = new DedupeIndex(++polls);
    for (const line of stored) index.load(line);
    const deduplicator = new Deduplicator(identity, index);
    const verdicts = records.map((record) => {
      const tree = parseTree(typeof record === "string" ? record : JSON.stringify(record));
      return deduplicator.meet({ record: tree, mark: Infinity, isAtToken: false, isInferred });
    });
    stored = [...index.lines(() => true)];
    return verdicts;
  };
}

describe("with a key", () => {
  test("a record is new once, a repeat within a poll, and stored in the next poll", () => {
    const poll = newPipeline({ key: ["id"] });
    expect(poll({ id: 1 }, { id: 2 }, { id: 1 })).toEqual(["new", "new", "repeat"]);
    expect(poll({ id: 2 }, { id: 3 })).toEqual(["stored", "new"]);
  });

  test("a changed record is new, and so is one that changes back", () => {
    const poll = newPipeline({ key: ["id"] });
    poll({ id: 1, state: "open" });
    expect(poll({ id: 1, state: "paid" })).toEqual(["new"]);
    expect(poll({ id: 1, state: "open" })).toEqual(["new"]);
  });

  test("each version in one reply is stored once", () => {
    const poll = newPipeline({ key: ["id"] });
    const versions = [1, 2, 3, 4].map((version) => ({ id: 1, version }));
    expect(poll(...versions)).toEqual(["new", "new", "new", "new"]);
    expect(poll(...versions)).toEqual(["stored", "stored", "stored", "stored"]);
  });

  test("a change counts only in the fields that are kept", () => {
    const poll = newPipeline({ key: ["id"], fields: ["id", "state"] });
    poll({ id: 1, state: "open", views: 1 });
    expect(poll({ id: 1, state: "open", views: 2 })).toEqual(["stored"]);
    expect(poll({ id: 1, state: "paid", views: 2 })).toEqual(["new"]);
  });

  test("long numbers that round to the same double are different keys", () => {
    expect(newPipeline({ key: ["id"] })('{"id":9007199254740992}', '{"id":9007199254740993}')).toEqual(["new", "new"]);
  });

  test("equal records that lack the key are all kept", () => {
    expect(newPipeline({ key: ["id"] })({ total: 5 }, { total: 5 })).toEqual(["new", "new"]);
  });
});

describe("with no key", () => {
  test("equal records are counted, so that one more of them is new", () => {
    const poll = newPipeline();
    const sale = { total: 5 };
    expect(poll(sale, sale, sale)).toEqual(["new", "new", "new"]);
    expect(poll(sale, sale, sale, sale)).toEqual(["stored", "stored", "stored", "new"]);
  });

  test("the order of keys is no change, and the order of a list is one", () => {
    const poll = newPipeline();
    poll({ a: 1, b: [1, 2] });
    expect(poll({ b: [1, 2], a: 1 }, { a: 1, b: [2, 1] })).toEqual(["stored", "new"]);
  });

  test.each([
    [true, "stored"],
    [false, "new"],
  ])("where types are inferred is %s, a number that became text is %s", (isInferred, verdict) => {
    const poll = newPipeline({}, { isInferred });
    poll({ zip: 1234 });
    expect(poll({ zip: "1234" })).toEqual([verdict]);
  });
});

test("another key gets a new identity, and the earlier one is still consulted", () => {
  const first = identitiesOf({ key: ["id"] });
  expect(identitiesOf({ key: ["id"] }, first)).toEqual(first);
  expect(identitiesOf({ key: ["sku"] }, first)).toMatchObject([
    { number: 1, key: ["sku"] },
    { number: 0, key: ["id"] },
  ]);
});
