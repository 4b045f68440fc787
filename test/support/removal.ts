import { readdirSync } from "node:fs";
import { expect } from "vitest";
import { verify } from "../../src/inspect/verify.js";
import { runOperation } from "../../src/pipeline/operations.js";
import { gatedStore } from "./faults.js";

export const operate = (world, operation, options) =>
  runOperation(world.id, operation, { settings: world.settings, clock: world.clock, ...options });

export const namesUnder = async (world, prefix) =>
  (await world.store.list(prefix)).map(({ key }) => key.slice(prefix.length));

export const uploadsOf = (world) => namesUnder(world, `upload/${world.id}/`);

export async function expectSound(world) {
  expect((await verify(world.store, world.id)).problems).toEqual([]);
}

/** The keys, and on a folder the folders, that hold this text in their name or their bytes. */
export async function placesOf(world, text) {
  const objects = Object.entries(await world.contents("")).filter((object) => object.join().includes(text));
  const { folder } = world.settings.store;
  const paths = folder ? readdirSync(folder, { recursive: true }) : [];
  return [...objects.map(([key]) => key), ...paths.filter((path) => path.includes(text))];
}

/** Collects `file.removed` as `[key, reason]`. */
export function removalEvents() {
  const removed = [];
  return { removed, onEvent: ({ type, data }) => type === "file.removed" && removed.push([data.key, data.reason]) };
}

/**
 * Plays a case again and again. `start` is given a store that stalls one write later each time, `meanwhile` runs during
 * the stall, and `check` once the sleeper has woken and ended. The stall begins only after the claim.
 */
export async function pauseAtEveryWrite(prepare, stride = 1) {
  let pauses = 0;
  for (; ; pauses++) {
    const { world, start, meanwhile, check } = await prepare();
    let reach, wake;
    const reached = new Promise((resolve) => (reach = resolve));
    const woken = new Promise((resolve) => (wake = resolve));
    let writes;
    const store = gatedStore(world.settings, async (step) => {
      if (writes === undefined) return void (/^after create .*\/log\//.test(step) && (writes = 0));
      if (!step.startsWith("before") || /lease/.test(step)) return;
      if (!/\.summaries/.test(step) && writes++ === pauses * stride) reach(step);
      if (writes > pauses * stride) await woken;
    });
    const sleeper = start(store);
    const step = await Promise.race([reached, sleeper.then(() => undefined)]);
    if (!step) break;
    await meanwhile(step);
    wake();
    await sleeper;
    await check(step);
  }
  expect(pauses).toBeGreaterThan(2);
}
