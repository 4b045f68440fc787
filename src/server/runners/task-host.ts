import type { Logger } from "pino";
import { FeedbackBroker } from "../../clients/rabbitmq.js";
import { GRACE_MS, reportingWaits, systemClock, tryWithin } from "../../lib/clock.js";
import { stringifyExact } from "../../lib/exact-json.js";
import type { ServiceSettings } from "../../schema/settings/service-settings.js";
import { openStore } from "../../storage/stores/open-store.js";
import { guardThisProcess } from "./guard.js";
import { type FromRunner, packError, PULSE_MS, type StopReason, type TaskNews, type ToRunner } from "./messages.js";
import type { TaskContext } from "./task-context.js";
import { type TaskName, TASKS } from "./tasks.js";

type Start = Extract<ToRunner, { type: "start" }>;
type Task = (input: unknown, context: TaskContext) => Promise<unknown>;

/** A runner's side: carries out the tasks that its parent sends. Resolves when the process should exit. */
export async function hostTasks(settings: ServiceSettings, log: Logger, parent: number): Promise<void> {
  const memoryBytes = guardThisProcess(settings.jobMemoryBytes, parent);
  const store = await openStore(settings.store);
  const broker = settings.rabbitmqUrl ? new FeedbackBroker(settings.rabbitmqUrl) : undefined;
  const stoppers = new Map<number, (reason: StopReason) => void>();

  async function carryOut({ id, name, input, stop }: Start): Promise<void> {
    const stopping = new AbortController();
    const cancelling = new AbortController();
    function stopFor(reason: StopReason): void {
      if (reason === "cancel") cancelling.abort();
      stopping.abort();
    }
    stoppers.set(id, stopFor);
    if (stop) stopFor(stop);
    const tell = (news: TaskNews): void => send({ type: "news", id, news });
    const context: TaskContext = {
      settings,
      store,
      broker,
      log,
      clock: reportingWaits(systemClock, (isWaiting) => tell({ type: "waiting", isWaiting })),
      signal: stopping.signal,
      cancelled: cancelling.signal,
      onStarted: () => tell({ type: "started" }),
      onEvent: (event) =>
        tell({ type: "event", json: stringifyExact(event), isFileReady: event.type === "file.ready" }),
    };
    try {
      const output = await (TASKS[name as TaskName] as Task)(input, context);
      send({ type: "done", id, memoryBytes: memoryBytes(), output });
    } catch (error) {
      send({ type: "done", id, memoryBytes: memoryBytes(), error: packError(error) });
    } finally {
      stoppers.delete(id);
    }
  }

  const pulse = (): void => send({ type: "pulse", memoryBytes: memoryBytes() });
  pulse();
  setInterval(pulse, PULSE_MS);
  await new Promise<void>((leave) => {
    process.on("message", (message: ToRunner) => {
      if (message.type === "start") void carryOut(message);
      else if (message.type === "stop") stoppers.get(message.id)?.(message.reason);
      else leave();
    });
  });
  if (broker) await tryWithin(GRACE_MS, broker.close());
}

/** A failed send is ignored: it means that the parent has died, which ends this process too. */
function send(message: FromRunner): void {
  process.send!(message, () => undefined);
}
