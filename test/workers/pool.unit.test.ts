import { expect, test } from "vitest";
import { Pool } from "../../src/workers/pool.js";

test("pools share a process's threads: one that comes late has none, until another closes", async () => {
  const threadsOf = (pool) => pool.depth - 1;
  const first = new Pool(4, 1);
  const late = new Pool(4, 1);
  await Promise.all([first.close(), first.close()]);
  const pools = [first, late, new Pool(4, 1), new Pool(1, 1)];
  await Promise.all(pools.map((pool) => pool.close()));
  expect(pools.map(threadsOf)).toEqual([4, 0, 4, 0]);
});
