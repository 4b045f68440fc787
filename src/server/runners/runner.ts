import { type ChildProcess, fork } from "node:child_process";
import { randomUUID } from "node:crypto";
import type { Logger } from "pino";
import { builtFile } from "../../lib/built-file.js";
import { MIB } from "../../lib/limits.js";
import type { ServiceSettings } from "../../schema/settings/service-settings.js";
import { type Cause, notStarted, RunnerDied } from "./death.js";
import {
  type FromRunner,
  OVER_CAP,
  PULSE_MS,
  type StopReason,
  type TaskNews,
  type ToRunner,
  unpackError,
} from "./messages.js";

export interface TaskRequest {
  name: string;
  input: unknown;
  /** The same for every try of one job or request. */
  owner: string;
  /** Set if the task is stopped from its start. */
  stop?: StopReason;
  onNews?: (news: TaskNews) => void;
}

export interface RunningTask {
  /** Rejects with `RunnerDied`, or with what the task threw. */
  output: Promise<unknown>;
  runner: Runner;
  /** If the runner is stuck, it is killed after a few seconds. */
  stop(reason: StopReason): void;
}

interface OpenTask extends Pick<TaskRequest, "onNews"> {
  resolve(output: unknown): void;
  reject(error: Error): void;
  isStopped: boolean;
  /** When the task started, or last woke. Infinity while it waits. */
  workingSince: number;
}

/** The share of the cap that V8's heap may take. With no limit, V8 would let garbage grow past the cap. */
const HEAP_SHARE = 0.75;
/** How many pulses a runner may miss while a task in it should stop, and while it holds up other tasks. */
const MISSED_PULSES = { stopping: 5, shared: 15 };
/** After a death, the runner's tasks are split over this many new runners. */
const QUARANTINES = 4;
const LEAVE_MS = 2000;

/** A child process that runs tasks under the memory cap, as its parent sees it. */
export class Runner {
  /** Resolves when the process has ended. */
  readonly ended: Promise<void>;
  /** False once the process is ending. */
  isOpen = true;
  idleSince = Date.now();
  private readonly child: ChildProcess;
  private readonly tasks = new Map<number, OpenTask>();
  /** The first two owners of its tasks, which is enough to tell whether it ever was shared. */
  private readonly owners = new Set<string>();
  private lastId = 0;
  private readyAt = Infinity;
  private memoryBytes = 0;
  private peakBytes = 0;
  /** Counted in this process's ticks, so that a pause of the whole machine is no stall. */
  private missedPulses = 0;
  private cause?: Cause;

  constructor(
    private readonly settings: ServiceSettings,
    private readonly log: Logger,
  ) {
    const heapLimit = `--max-old-space-size=${Math.floor((HEAP_SHARE * settings.jobMemoryBytes) / MIB)}`;
    this.child = fork(builtFile("cli/runner.js"), [String(process.pid)], {
      execArgv: [...process.execArgv.filter((flag) => !flag.startsWith("--inspect")), heapLimit],
      stdio: ["ignore", "pipe", "inherit", "ipc"],
      serialization: "advanced",
    });
    this.child.on("message", (message: FromRunner) => this.receive(message));
    this.child.stdout?.on("data", (text: Buffer) => {
      if (text.includes(OVER_CAP)) this.cause = "memory";
    });
    const ticker = setInterval(() => this.checkPulse(), PULSE_MS);
    this.ended = new Promise<string>((resolve) => {
      this.child.on("error", ({ message }) => this.child.pid === undefined && resolve(message));
      this.child.on("exit", () => (this.isOpen = false));
      this.child.on("close", (status, signal) => resolve(signal ?? `exit status ${status}`));
    }).then((ending) => {
      clearInterval(ticker);
      this.failTasks(ending);
    });
  }

  get load(): number {
    return this.tasks.size;
  }

  /** For each task that is not waiting, how long it has been working. */
  get workingMs(): number[] {
    const working = [...this.tasks.values()].filter(({ workingSince }) => workingSince < Infinity);
    return working.map(({ workingSince }) => Math.max(0, Date.now() - Math.max(workingSince, this.readyAt)));
  }

  /** Whether another task would soon run into the cap, or would wait for a blocked event loop. */
  get isStrained(): boolean {
    return this.memoryBytes > this.settings.jobMemoryBytes / 2 || this.missedPulses > 2;
  }

  /** Whether its tasks have always been small enough to share a runner with others. */
  get hasStayedSmall(): boolean {
    return this.peakBytes < this.settings.jobMemoryBytes / 4;
  }

  start({ name, input, owner, stop, onNews }: TaskRequest): RunningTask {
    const id = ++this.lastId;
    if (this.owners.size < 2) this.owners.add(owner);
    this.send({ type: "start", id, name, input, stop });
    const output = new Promise((resolve, reject) => {
      this.tasks.set(id, { resolve, reject, onNews, isStopped: stop !== undefined, workingSince: Date.now() });
    });
    return { output, runner: this, stop: (reason) => this.stop(id, reason) };
  }

  /** Ends the process, with any tasks that it still has. */
  async close(): Promise<void> {
    this.isOpen = false;
    if (this.readyAt === Infinity) this.child.kill("SIGKILL");
    else this.send({ type: "leave" });
    const timer = setTimeout(() => this.child.kill("SIGKILL"), LEAVE_MS);
    await this.ended;
    clearTimeout(timer);
  }

  private stop(id: number, reason: StopReason): void {
    const task = this.tasks.get(id);
    if (!task) return;
    task.isStopped = true;
    this.send({ type: "stop", id, reason });
  }

  /** A failed send is ignored: it means that the process has ended, which fails its tasks. */
  private send(message: ToRunner): void {
    if (this.child.connected) this.child.send(message, () => undefined);
  }

  private receive(message: FromRunner): void {
    this.readyAt = Math.min(this.readyAt, Date.now());
    this.missedPulses = 0;
    if (message.type === "news") return this.passOn(this.tasks.get(message.id), message.news);
    this.memoryBytes = message.memoryBytes;
    this.peakBytes = Math.max(this.peakBytes, message.memoryBytes);
    if (message.type === "pulse") return;
    const task = this.tasks.get(message.id)!;
    this.tasks.delete(message.id);
    this.idleSince = Date.now();
    if (message.error) task.reject(unpackError(message.error));
    else task.resolve(message.output);
  }

  private passOn(task: OpenTask | undefined, news: TaskNews): void {
    if (!task) return;
    if (news.type === "waiting") task.workingSince = news.isWaiting ? Infinity : Date.now();
    task.onNews?.(news);
  }

  /** A task that has a runner to itself may block it for as long as it needs, unless it is told to stop. */
  private checkPulse(): void {
    if (this.readyAt === Infinity) return;
    this.missedPulses++;
    const isStopping = [...this.tasks.values()].some(({ isStopped }) => isStopped);
    if (!isStopping && this.load < 2) return;
    if (this.missedPulses <= (isStopping ? MISSED_PULSES.stopping : MISSED_PULSES.shared)) return;
    this.isOpen = false;
    this.cause ??= "stall";
    this.child.kill("SIGKILL");
  }

  private failTasks(ending: string): void {
    this.isOpen = false;
    const tasks = [...this.tasks.values()];
    this.tasks.clear();
    if (this.readyAt === Infinity) return tasks.forEach((task) => task.reject(notStarted(ending)));
    if (tasks.length === 0) return;
    // V8 aborts when its heap is full.
    const cause = this.cause ?? (["SIGABRT", "SIGTRAP"].includes(ending) ? "memory" : "crash");
    this.log.warn({ runner: this.child.pid, cause, ending, tasks: tasks.length }, "runner.died");
    const death = { cause, ending, capBytes: this.settings.jobMemoryBytes, wasAlone: this.owners.size === 1 };
    const incident = randomUUID();
    tasks.forEach((task, i) => task.reject(new RunnerDied({ ...death, quarantine: `${incident}.${i % QUARANTINES}` })));
  }
}
