import { once } from "node:events";
import { buffer } from "node:stream/consumers";
import { hash } from "node:crypto";
import type { ConsumeMessage } from "amqplib";
import type { Logger } from "pino";
import { DEAD_TASKS, declareActionQueues, queueOf, sendTo } from "../../../clients/action-broker.js";
import type { Link } from "../../../clients/amqp.js";
import { KeptConnection } from "../../../clients/kept-connection.js";
import { systemClock, tryWithin } from "../../../lib/clock.js";
import { HarvesterError, StoreError, toProblem } from "../../../lib/problem.js";
import type { ActionType } from "../../../schema/documents/workflow.js";
import type { Settings } from "../../../schema/settings/settings.js";
import type { ObjectStore } from "../../../storage/stores/store.js";
import { ACTION_FAILED, dueAction, perform } from "../perform.js";
import { traced } from "../rules/engine.js";
import { Toolbox } from "../toolbox.js";
import type { Work } from "../work.js";
import { folderOf, getParcel, getWork, MEMBER_PARCEL, putWork, type Task, type TaskReply } from "./task.js";

const MAX_DEATHS = 5;
const CONTENT_MISSING = "CONTENT_MISSING";

/** Takes tasks of some actions, carries each out, and passes it straight to the next action's queue. It keeps no state. */
export class ActionWorker {
  private readonly kept: KeptConnection;
  private readonly toolbox: Toolbox;
  private readonly stopping = new AbortController();
  private readonly underWay = new Set<Promise<unknown>>();
  private isDraining = false;

  constructor(
    private readonly types: ActionType[],
    private readonly parts: { settings: Settings; store: ObjectStore; log: Logger },
  ) {
    const { settings, log } = parts;
    const retryPolicy = { clock: systemClock, signal: this.stopping.signal, waitMs: settings.documents.outageWaitMs };
    this.toolbox = new Toolbox(settings, { ...retryPolicy, onWait: (waiting) => log.warn(waiting, "action.waiting") });
    this.kept = new KeptConnection(
      settings.rabbitmqUrl!,
      (link) => this.listen(link),
      (failure) => failure && log.warn({ failure }, "actions.down"),
    );
  }

  get isConnected(): boolean {
    return this.kept.link !== undefined;
  }

  get isBlocked(): boolean {
    return this.kept.link?.blockedBy !== undefined;
  }

  start(): Promise<void> {
    return this.kept.start();
  }

  /** A task that is not done by the deadline goes back to its queue. */
  async drain(deadline: AbortSignal): Promise<void> {
    this.isDraining = true;
    const channel = this.kept.link?.channel;
    if (channel) await tryWithin(1000, Promise.all(this.types.map((type) => channel.cancel(type))));
    if (!deadline.aborted) await Promise.race([Promise.all(this.underWay), once(deadline, "abort")]);
    this.stopping.abort();
    await Promise.all(this.underWay);
    await Promise.all([this.kept.close(), this.toolbox.close()]);
  }

  private async listen(link: Link): Promise<void> {
    await declareActionQueues(link);
    await link.channel.prefetch(this.parts.settings.documents.concurrency);
    if (!this.isDraining) {
      for (const type of this.types) {
        const take = (message: ConsumeMessage | null): void => {
          if (!message) return link.lose(`${queueOf(type)} was deleted`);
          const working = this.handle(message, type, link)
            .then(() => link.channel.ack(message))
            .catch(link.lose);
          this.underWay.add(working);
          void working.then(() => this.underWay.delete(working));
        };
        await link.channel.consume(queueOf(type), take, { consumerTag: type });
      }
    }
  }

  private async handle({ content, fields }: ConsumeMessage, type: ActionType, link: Link): Promise<void> {
    const { store, log } = this.parts;
    const task = taskIn(content);
    if (!task)
      return sendTo(link, DEAD_TASKS, {
        action: type,
        reason: { code: "TASK_INVALID", message: "It is not a task of format 1" },
      });
    // RabbitMQ does not count deliveries on this queue, so republish the task with its own counter raised.
    if (fields.redelivered) return sendTo(link, queueOf(type), { ...task, deaths: task.deaths + 1 });
    const { pipeline, document_id, task_id } = task;
    const reply = (told: Omit<TaskReply, "task_id">): Promise<void> =>
      sendTo(link, task.reply_to, { task_id, ...told });
    let work: Work | undefined;
    let parcel: string;
    try {
      work = await getWork(store, task, task.parcel);
      if (!work || dueAction(work)?.type !== type) return await reply({});
      await this.carryOut(work, task, type);
      parcel = await putWork(store, task, work);
      // If the input payload is gone, the run has abandoned the task and will never read the new payload, so remove
      // that too.
      if (!(await store.stat(folderOf(task) + task.parcel))) await store.removeAll(folderOf(task));
    } catch (error) {
      if (this.stopping.signal.aborted) return sendTo(link, queueOf(type), task);
      // After a store error, hand the task back with an empty reply: the run may still reach the store that this worker
      // cannot.
      return reply(error instanceof StoreError ? {} : { problem: toProblem(error) });
    }
    log.info({ pipeline, document_id, action: type, failure: work.reason?.code }, "action.finished");
    // Send only the error code, since the error message may quote the document.
    if (work.reason?.code === ACTION_FAILED)
      await sendTo(link, DEAD_TASKS, { pipeline, document_id, action: type, reason: { code: ACTION_FAILED } });
    const next = dueAction(work)?.type;
    await (next && task.route.includes(next)
      ? sendTo(link, queueOf(next), { ...task, parcel, deaths: 0 })
      : reply({ parcel }));
  }

  private async carryOut(work: Work, task: Task, type: ActionType): Promise<void> {
    if (task.deaths < MAX_DEATHS)
      return perform(
        work,
        this.toolbox.toolsFor(() => this.originalOf(work, task)),
      );
    work.reason = {
      code: ACTION_FAILED,
      message: `the action ${type} failed: ${MAX_DEATHS} workers died or stalled on it`,
    };
    work.progress = traced(work.plan.steps, work.progress, { outcome: "failed", note: ACTION_FAILED });
  }

  private async originalOf({ record: { parent, attrs } }: Work, task: Task): Promise<Buffer> {
    const { store } = this.parts;
    const missing = new StoreError(CONTENT_MISSING, "The original is not in this store", "");
    const object = parent ? undefined : await store.stat(attrs.location);
    const bytes = object
      ? await buffer(store.read(object)).catch((error: unknown) =>
          Promise.reject(error instanceof HarvesterError ? missing : (error as Error)),
        )
      : await getParcel(store, task, MEMBER_PARCEL);
    if (bytes && hash("sha256", bytes) === attrs.sha256) return bytes;
    throw missing;
  }
}

function taskIn(content: Buffer): Task | undefined {
  try {
    const task = JSON.parse(content.toString()) as Task;
    const isSound =
      [task.pipeline, task.task_id, task.parcel].every((name) => /^[\w-]{1,100}$/.test(name)) &&
      /^[\w.-]{1,255}$/.test(task.reply_to);
    return task.format === 1 && isSound && Array.isArray(task.route) && Number.isInteger(task.deaths)
      ? task
      : undefined;
  } catch {
    return undefined;
  }
}
