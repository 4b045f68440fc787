import fc from "fast-check";
import { expect, test } from "vitest";
import { covers, PAGE_ITEMS, PagedIndex } from "../../../src/storage/log/paged-index.js";

const SHAPE = { keyOf: ({ key }) => key, commitsOf: ({ commit }) => [commit] };
const step = fc.oneof(
  { weight: 4, arbitrary: fc.record({ add: fc.integer({ min: 1, max: 400 }) }) },
  { weight: 4, arbitrary: fc.record({ change: fc.nat(), count: fc.nat(300), deletes: fc.boolean() }) },
  { weight: 5, arbitrary: fc.record({ checkpoint: fc.constantFrom("keep", "forget", "reopen") }) },
  fc.constant({ unload: true }),
  fc.constant({ clear: true }),
);

test("an index holds what a map holds, whichever of its pages were loaded along the way", () => {
  const play = (steps) => {
    const model = new Map();
    const stored = new Map();
    let index = new PagedIndex("test", SHAPE);
    let commit = 0;
    const load = (isWanted) => {
      for (const ref of index.unloadedPages.filter(isWanted)) index.load({ ref, items: stored.get(ref[0]) });
    };
    const set = (key) => {
      model.set(key, { key, commit: ++commit });
      index.set(model.get(key));
    };
    for (const { add = 0, change, count, deletes, checkpoint, unload, clear } of steps) {
      for (let i = 0; i < add; i++) set(`k${commit}`);
      const first = change % (model.size || 1);
      for (const item of change === undefined ? [] : [...model.values()].slice(first, first + count)) {
        load((page) => covers(page, item.commit));
        if (!deletes) set(item.key);
        else [model, index].forEach((each) => each.delete(item.key));
      }
      if (unload) index.unload();
      if (clear) [model, index].forEach((each) => each.clear());
      if (!checkpoint) continue;
      const cut = index.planCut(commit);
      for (const { ref, items } of cut.written) stored.set(ref[0], items);
      index.applyCut(cut, checkpoint === "keep");
      expect(index.recentCount).toBeLessThan(PAGE_ITEMS);
      if (checkpoint === "reopen") index = new PagedIndex("test", SHAPE, structuredClone(index.toStored()));
    }
    load(() => true);
    const described = (items) => [...items].map(({ key, commit }) => `${key}@${commit}`).sort();
    expect(index.isWhole).toBe(true);
    expect(described(index.values()).join()).toBe(described(model.values()).join());
  };
  fc.assert(fc.property(fc.array(step, { maxLength: 25, size: "max" }), play), { seed: 22, numRuns: 150 });
});
