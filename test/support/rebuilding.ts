import { apiWorld } from "./api.js";
import { codes, newWorld } from "./world.js";

export const REBUILD = { type: "rebuild" };
export const LOSSY = { type: "rebuild", allow_loss: true };
export const BY_ID = { incremental: { cursor_path: "id", param: "since" } };
export const MARKED = { transform: '{"id": id, "new": true}' };
export const marked = (ids) => ids.map((id) => `{"id":${id},"new":true}`);
export const failureOf = async (receipt) => codes((await receipt).errors);

/** An API whose records a test can change, and a pipeline that has stored `polls`, each as a file. */
export async function cursorWorld(polls, rest, kind) {
  const data = { ids: [] };
  const answer = ({ query }) => data.ids.filter((id) => id >= Number(query.since ?? 0)).map((id) => ({ id }));
  const world = await apiWorld((request) => data.answer?.(request) ?? answer(request), { kind });
  for (const ids of polls) {
    data.ids.push(...ids);
    await world.run(BY_ID, rest);
  }
  return { ...world, data };
}

export async function uploadWorld() {
  const world = await newWorld();
  const source = { format: "json" };
  await world.upload("a.jsonl", '{"id":1}\n{"id":\n');
  await world.upload("b.jsonl", '{"id":3}\n');
  await world.run({ source });
  return {
    ...world,
    config: (rest) => world.config({ source, ...rest }),
    run: (rest) => world.run({ source, ...rest }),
  };
}
