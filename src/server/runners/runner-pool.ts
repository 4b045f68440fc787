import type { Logger } from "pino";
import { messageOf } from "../../lib/problem.js";
import type { ServiceSettings } from "../../schema/settings/service-settings.js";
import { notStarted } from "./death.js";
import { Runner, type RunningTask, type TaskRequest } from "./runner.js";

/** Only tasks of one group share a runner, so that a bad upload or preview does not interrupt polling pipelines. */
export type Group = "short" | "endless" | "request";

export interface Placement {
  group: Group;
  /** The task goes to the runner that last ran this pipeline if it can, since that one has its commit log. */
  pipeline?: string;
  /** Set for a task whose runner has died. It then shares a runner only with the tasks that name the same quarantine. */
  quarantine?: string;
}

/** A runner gets `tasks` working tasks before the next is started. Past `runners`, they all take more. */
const LIMITS: Record<Group, { runners: number; tasks: number }> = {
  short: { runners: 4, tasks: 4 },
  endless: { runners: 4, tasks: 25 },
  request: { runners: 2, tasks: 8 },
};
/** A task that has worked for this long is a large one, and new tasks avoid its runner. */
const LARGE_TASK_MS = 1000;
const IDLE_MS = { shared: 60_000, quarantine: 2000 };
const PIPELINES_REMEMBERED = 10_000;

/** Shares tasks out over a few warm child processes. An idle runner may take a task of any group. */
export class RunnerPool {
  private readonly runners = new Map<Runner, Omit<Placement, "pipeline">>();
  private readonly lastRunners = new Map<string, Runner>();
  private tidying?: NodeJS.Timeout;
  private isClosed = false;

  constructor(
    private readonly settings: ServiceSettings,
    private readonly log: Logger,
  ) {}

  /** Starts a runner ahead of the first task. */
  warmUp(): void {
    this.add({ group: "short" });
  }

  start(request: TaskRequest, placement: Placement): RunningTask {
    const { group, pipeline, quarantine } = placement;
    const runner = this.choose(placement) ?? this.add({ group, quarantine });
    this.runners.set(runner, { group, quarantine });
    if (pipeline !== undefined) this.remember(pipeline, runner);
    return runner.start(request);
  }

  async close(): Promise<void> {
    this.isClosed = true;
    clearInterval(this.tidying);
    await Promise.all([...this.runners.keys()].map((runner) => runner.close()));
  }

  /** Undefined if a new runner is needed. */
  private choose({ group, pipeline, quarantine }: Placement): Runner | undefined {
    const open = this.openRunners(quarantine);
    if (quarantine !== undefined) return open[0];
    const ofGroup = open.filter((runner) => this.runners.get(runner)!.group === group);
    const busy = ofGroup.filter(({ load }) => load > 0);
    const idle = [...ofGroup, ...open].filter(({ load, isStrained }) => load === 0 && !isStrained);
    const suitable = [...busy.filter((runner) => hasRoom(runner, group)), ...idle];
    const last = pipeline === undefined ? undefined : this.lastRunners.get(pipeline);
    if (suitable.length > 0) return suitable.find((runner) => runner === last) ?? suitable[0];
    if (busy.length < LIMITS[group].runners) return undefined;
    // Endless tasks never give their memory back, so they get another runner rather than a strained one.
    const candidates = group === "endless" ? busy.filter(({ isStrained }) => !isStrained) : busy;
    return candidates.sort((a, b) => Number(a.isStrained) - Number(b.isStrained) || a.load - b.load)[0];
  }

  private openRunners(quarantine: string | undefined): Runner[] {
    const placed = [...this.runners].filter(([runner, place]) => runner.isOpen && place.quarantine === quarantine);
    return placed.map(([runner]) => runner);
  }

  private add(place: Omit<Placement, "pipeline">): Runner {
    if (this.isClosed) throw notStarted("the server is stopping");
    let runner: Runner;
    try {
      runner = new Runner(this.settings, this.log);
    } catch (error) {
      throw notStarted(messageOf(error));
    }
    this.runners.set(runner, place);
    void runner.ended.then(() => this.runners.delete(runner));
    this.tidying ??= setInterval(() => this.closeIdle(), IDLE_MS.quarantine / 2);
    return runner;
  }

  private remember(pipeline: string, runner: Runner): void {
    const { lastRunners } = this;
    lastRunners.delete(pipeline);
    lastRunners.set(pipeline, runner);
    if (lastRunners.size > PIPELINES_REMEMBERED) lastRunners.delete(lastRunners.keys().next().value!);
  }

  /** One idle runner stays warm. One that still holds the memory of a large task does not. */
  private closeIdle(): void {
    const warm = this.openRunners(undefined).find(({ load, isStrained }) => load === 0 && !isStrained);
    for (const [runner, { quarantine }] of this.runners) {
      if (!runner.isOpen || runner.load > 0 || runner === warm) continue;
      const lifeMs = quarantine === undefined ? IDLE_MS.shared : IDLE_MS.quarantine;
      if (runner.isStrained || Date.now() - runner.idleSince > lifeMs) void runner.close();
    }
  }
}

function hasRoom({ isStrained, load, workingMs }: Runner, group: Group): boolean {
  if (isStrained) return false;
  if (group === "endless") return load < LIMITS.endless.tasks;
  return workingMs.length < LIMITS[group].tasks && workingMs.every((ms) => ms < LARGE_TASK_MS);
}
