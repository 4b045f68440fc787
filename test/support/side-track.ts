import { expect } from "vitest";
import { verify } from "../../src/inspect/verify.js";
import { dryRunOperation, runOperation } from "../../src/pipeline/operations.js";
import { systemClock } from "../../src/lib/clock.js";

export function operate(world, config, operation, options = {}) {
  const given = {
    settings: world.settings,
    clock: world.clock,
    config: config && JSON.parse(JSON.stringify(config)),
    ...options,
  };
  return runOperation(world.id, operation, given);
}

export function foresee({ id, store, settings }, config, operation) {
  const quiet = { notify: () => {}, onWait: () => {}, signal: new AbortController().signal };
  return dryRunOperation(id, operation, { ...quiet, store, settings, clock: systemClock, config });
}

export async function expectTidy({ store, id }) {
  expect((await verify(store, id)).problems).toEqual([]);
  expect(await store.list(`staging/${id}/`)).toEqual([]);
}
