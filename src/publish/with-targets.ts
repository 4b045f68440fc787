import type { Config } from "../schema/config/config.js";
import { nameOfTarget } from "../schema/config/publish.js";
import { savePosition, type TargetPosition, targetPositions } from "../storage/log/target-positions.js";
import type { RunContext } from "./run-context.js";

/** Has each of the config's targets follow the log while `work` adds to it. */
export async function withTargets(
  { id, publish = [] }: Config,
  run: RunContext,
  work: () => Promise<void>,
): Promise<void> {
  const { store, batch } = run;
  const { carried, summary } = run.writer;
  const isKnown = publish.length === 0 && carried.hasNoTargets;
  const positions = isKnown ? [] : await positionsFor(id, publish.map(nameOfTarget), run);
  carried.hasNoTargets = publish.length === 0;
  summary.positions = () => positions;
  if (publish.length === 0) return work();
  const [{ EventPublisher }, { TargetFollower }, { dropKept, keepReplaced }] = await Promise.all([
    import("./event-publisher.js"),
    import("./target-follower.js"),
    import("./log-records.js"),
  ]);
  const publishers = await Promise.all(publish.map((target) => EventPublisher.open(target, id, run)));

  const slowest = (): number => Math.min(...followers.map(({ position }) => position.entry));
  let droppedBefore = 0;
  async function tidy(): Promise<void> {
    summary.touch();
    if (slowest() > droppedBefore) await dropKept(store, id, (droppedBefore = slowest()));
  }
  const followers = publishers.map((publisher, i) => new TargetFollower(id, publisher, positions[i]!, run, tidy));
  summary.positions = () => followers.map(({ position }) => position);
  batch.watcher = {
    before: (content) => keepReplaced(run.writer.log, content, slowest()),
    after: () => followers.forEach((follower) => follower.wake()),
  };
  try {
    await work();
  } finally {
    try {
      if (run.writer.canAppend) await batch.commit();
    } finally {
      batch.watcher = undefined;
      await Promise.all(followers.map((follower) => follower.finish()));
      await dropKept(store, id, slowest()).catch(() => undefined);
    }
  }
}

/** Loads each target's position. A new target starts at the log's end, which is saved before the run commits. */
async function positionsFor(id: string, names: string[], { store, writer }: RunContext): Promise<TargetPosition[]> {
  const known = new Map((await targetPositions(store, id)).map((position) => [position.target, position]));
  const start = {
    entry: writer.state.head + 1,
    offset: 0,
    passed: writer.state.lifetime.written,
    sent: 0,
    rejected: 0,
    failures: 0,
    last_rejected: [],
  };
  // A run that a purge has displaced may have left its position. The target then starts with the id's new life.
  const purgedAt = writer.state.facts.purged?.entry ?? 0;
  for (const { target, entry } of known.values())
    if (entry <= purgedAt) known.set(target, { target, ...start, entry: purgedAt + 1, passed: 0 });
  for (const target of new Set([...known.keys(), ...names])) {
    const is_removed = !names.includes(target);
    if (known.get(target)?.is_removed === is_removed) continue;
    const position = { target, ...start, ...known.get(target), is_removed };
    known.set(target, position);
    await savePosition(store, id, position);
  }
  return names.map((name) => known.get(name)!);
}
