import { describe, expect, test } from "vitest";
import { KeyAllocator } from "../../../src/storage/log/key-allocator.js";
import { emptyState } from "../../../src/storage/log/pipeline-state.js";

const NAME_INVALID = expect.objectContaining({ code: "NAME_INVALID" });

/** `live` has the keys of each source's stored files. */
function allocatorWith({ live = {}, removed = [] } = {}) {
  const state = emptyState();
  for (const [name, keys] of Object.entries(live))
    state.sources.set({ name, files: keys.map((key) => ({ key })), rejects: [] }, 1);
  state.sources.set({ name: "gone.csv", files: [], rejects: [] }, 1, removed);
  return new KeyAllocator(state);
}

describe("the key of a single file", () => {
  test.each([
    ["is free", {}, "out/a.jsonl"],
    ["is the source's own", { live: { "a.csv": ["out/a.jsonl"] } }, "out/a.jsonl"],
    ["is another source's", { live: { "a.xml": ["out/a.jsonl"] } }, "out/a.g2.jsonl"],
    ["was removed twice", { removed: ["out/a.jsonl", "out/a.g2.jsonl"] }, "out/a.g3.jsonl"],
    ["is a folder", { live: { "b.csv": ["out/a.jsonl/b.jsonl"] } }, "out/a.g2.jsonl"],
    ["was a folder", { removed: ["out/a.jsonl/b.jsonl"] }, "out/a.g2.jsonl"],
  ])("where the plain name %s", (_, state, key) => {
    expect(allocatorWith(state).choose("a.csv", "out/a", ".jsonl")).toBe(key);
  });

  test("is reserved before it is committed", () => {
    const keys = allocatorWith();
    keys.choose("a.csv", "out/a", ".jsonl");
    expect(keys.choose("a.xml", "out/a", ".jsonl")).toBe("out/a.g2.jsonl");
  });
});

describe("the keys of parts", () => {
  test("are numbered from one", () => {
    const keys = allocatorWith().chooseParts("a.csv", ["out/a", "out/a"], ".jsonl");
    expect(keys).toEqual(["out/a.part-000001.jsonl", "out/a.part-000002.jsonl"]);
  });

  test("all move to a new generation if one is live, even as the source's own", () => {
    const allocator = allocatorWith({ live: { "a.csv": ["out/a.part-000002.jsonl"] } });
    const keys = allocator.chooseParts("a.csv", ["out/a", "out/a"], ".jsonl");
    expect(keys).toEqual(["out/a.g2.part-000001.jsonl", "out/a.g2.part-000002.jsonl"]);
  });
});

describe("a name", () => {
  test.each([
    ["needs a file as its folder", "out/a.jsonl/b"],
    ["climbs out of its folder", "out/../b"],
    ["has an empty part", "out//b"],
    ["has a part of 256 bytes", `out/${"é".repeat(125)}`],
    ["has over 1,024 bytes", `${"folder/".repeat(146)}b`],
  ])("that %s is refused", (_, stem) => {
    const keys = allocatorWith({ live: { "a.csv": ["out/a.jsonl"] } });
    expect(() => keys.choose("b.csv", stem, ".jsonl")).toThrow(NAME_INVALID);
  });

  test("with a part of 255 bytes is taken", () => {
    const stem = `out/${"x".repeat(249)}`;
    expect(allocatorWith().choose("b.csv", stem, ".jsonl")).toBe(`${stem}.jsonl`);
  });
});
