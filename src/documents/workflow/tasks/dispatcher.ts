import { randomBytes, randomUUID } from "node:crypto";
import { type ActionBroker, queueOf, sendTo } from "../../../clients/action-broker.js";
import { Alarm } from "../../../lib/alarm.js";
import { HarvesterError } from "../../../lib/problem.js";
import { UNIT_MS } from "../../../lib/units.js";
import { ACTION_TYPES, type ActionType } from "../../../schema/documents/workflow.js";
import type { ObjectStore } from "../../../storage/stores/store.js";
import { dueAction } from "../perform.js";
import type { Work } from "../work.js";
import { folderOf, getWork, MEMBER_PARCEL, putParcel, putWork, type Task, type TaskReply } from "./task.js";

const COUNT_EVERY_MS = 1000;
/** The time to wait for a task's reply. Only a task that was lost in a queue purge takes this long. */
const MAX_TASK_MS = 3 * UNIT_MS.h;
const READ_BYTES: ActionType[] = ["extract", "ocr", "speech"];

/** A run's side of the action queues: it hands a document to the workers, and gets it back. */
export class Dispatcher {
  private readonly waiting = new Map<string, (reply: TaskReply) => void>();
  private count?: { at: number; workers: Promise<Map<ActionType, number>> };

  constructor(
    private readonly broker: ActionBroker,
    private readonly store: ObjectStore,
    private readonly signal: AbortSignal,
  ) {
    broker.onReply = (body) => {
      try {
        const reply = JSON.parse(body.toString()) as TaskReply;
        this.waiting.get(reply.task_id)?.(reply);
      } catch {
        // Anyone on the broker can send to the reply queue, so a malformed message is ignored.
      }
    };
  }

  workers(): Promise<Map<ActionType, number>> {
    if (!this.count || Date.now() - this.count.at > COUNT_EVERY_MS)
      this.count = { at: Date.now(), workers: this.broker.workers(ACTION_TYPES) };
    return this.count.workers;
  }

  /**
   * Sends the work to the action workers, and returns it after the consecutive actions that have workers. `lost` means
   * that the workers or the broker went away, and `unseen` that the workers do not share this store. In both cases the
   * `work` passed in is still valid.
   */
  async dispatch(work: Work, bytes: Buffer): Promise<Work | "lost" | "unseen"> {
    const { store, broker } = this;
    const { pipeline, _id: document_id, parent } = work.record;
    const ahead = work.plan.steps.slice(work.progress.at).map(({ action }) => action.type);
    const route = [...(await this.workers()).keys()].filter((type) => ahead.includes(type));
    const place = { pipeline, task_id: randomUUID(), key: randomBytes(32).toString("base64") };
    try {
      if (parent && route.some((type) => READ_BYTES.includes(type)))
        await putParcel(store, place, MEMBER_PARCEL, bytes);
      const parcel = await putWork(store, place, work);
      const task: Task = { format: 1, ...place, document_id, parcel, route, reply_to: broker.replyQueue, deaths: 0 };
      const reply = await this.replyTo(task, dueAction(work)!.type);
      if (!reply) return "lost";
      if (reply.problem) throw new HarvesterError(reply.problem.code, reply.problem.message, reply.problem.hint);
      return (reply.parcel === undefined ? undefined : await getWork(store, place, reply.parcel)) ?? "unseen";
    } finally {
      await store.removeAll(folderOf(place));
    }
  }

  private async replyTo(task: Task, first: ActionType): Promise<TaskReply | undefined> {
    const { link, replyQueue } = this.broker;
    if (!link || replyQueue !== task.reply_to) return void (this.count = undefined);
    const alarm = new Alarm();
    let reply: TaskReply | undefined;
    this.waiting.set(task.task_id, (told) => ((reply ??= told), alarm.ring()));
    try {
      await sendTo(link, queueOf(first), task).catch(link.lose);
      for (const deadline = Date.now() + MAX_TASK_MS; !link.lost.aborted && Date.now() < deadline;) {
        await alarm.sleep(COUNT_EVERY_MS);
        this.signal.throwIfAborted();
        if (reply) return reply;
        const workers = await this.workers();
        if (!task.route.every((type) => workers.has(type))) break;
      }
      return reply;
    } finally {
      this.waiting.delete(task.task_id);
    }
  }
}
