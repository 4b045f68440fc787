import { gunzipSync } from "node:zlib";
import { expect } from "vitest";
import { verify } from "../../src/inspect/verify.js";
import { systemClock } from "../../src/lib/clock.js";
import { dryRunOperation, runOperation } from "../../src/pipeline/operations.js";

export const ANNA = "anna@example.org";

export function erase(world, field, values, options = {}) {
  const { settings, clock } = world;
  return runOperation(world.id, { type: "erase", field, values }, { settings, clock, ...options });
}

export function dryRunErase({ id, settings, store }, field, values) {
  const context = { settings, store, clock: systemClock, signal: new AbortController().signal };
  return dryRunOperation(id, { type: "erase", field, values }, context);
}

/** The keys of the objects that hold the text in their key or their bytes, gunzipped or not. */
export async function keysHolding({ store }, text) {
  const found = [];
  for (const { key } of await store.list("")) {
    const bytes = await store.get(key);
    if (key.includes(text) || (bytes[0] === 0x1f ? gunzipSync(bytes) : bytes).includes(text)) found.push(key);
  }
  return found;
}

/** Only these uploads hold the text, and the store is sound. */
export async function expectOnlyIn(world, text, uploads) {
  expect(await keysHolding(world, text)).toEqual(uploads.map((name) => `upload/${world.id}/${name}`));
  expect((await verify(world.store, world.id)).problems).toEqual([]);
}

export const jsonLines = (...records) => records.map((record) => `${JSON.stringify(record)}\n`).join("");

export const storedRecords = async (world) => (await world.lines()).map((line) => JSON.parse(line));
export const storedIds = async (world) => (await storedRecords(world)).map(({ id }) => id);
