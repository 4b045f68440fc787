import { randomUUID } from "node:crypto";
import type { Problem } from "../../../lib/problem.js";
import { decrypt, encrypt } from "../../../lib/seal.js";
import type { ActionType } from "../../../schema/documents/workflow.js";
import { keys } from "../../../storage/keys.js";
import type { ObjectStore } from "../../../storage/stores/store.js";
import type { Work } from "../work.js";

/** A document's next action, as it goes through RabbitMQ. It holds nothing of the document but its id. */
export interface Task {
  format: 1;
  pipeline: string;
  document_id: string;
  task_id: string;
  /** The name of the task's payload in the store: its encrypted `Work`. */
  parcel: string;
  /**
   * The encryption key of the task's payloads. It is never put in the store, so a payload left by a crash cannot be
   * read.
   */
  key: string;
  /** The actions that have workers. At any other the task goes back to its run. */
  route: ActionType[];
  reply_to: string;
  /** How many workers have died while running the task. */
  deaths: number;
}

/** With neither a parcel nor a problem, the worker could not find the task's content. */
export interface TaskReply {
  task_id: string;
  parcel?: string;
  problem?: Problem;
}

/** The name of the payload that holds a member's bytes. A source file's bytes are read from its original instead. */
export const MEMBER_PARCEL = "member";

type TaskAddress = Pick<Task, "pipeline" | "task_id" | "key">;

export function folderOf({ pipeline, task_id }: Pick<Task, "pipeline" | "task_id">): string {
  return `${keys.tasks(pipeline)}${task_id}/`;
}

export function putParcel(store: ObjectStore, task: TaskAddress, name: string, bytes: Buffer): Promise<void> {
  return store.put(folderOf(task) + name, [encrypt(Buffer.from(task.key, "base64"), bytes)]);
}

export async function getParcel(store: ObjectStore, task: TaskAddress, name: string): Promise<Buffer | undefined> {
  const sealed = await store.get(folderOf(task) + name);
  return sealed && decrypt(Buffer.from(task.key, "base64"), sealed);
}

/** Stores the work under a new name each time, since a redelivered task must find its own payload unchanged. */
export async function putWork(store: ObjectStore, task: TaskAddress, work: Work): Promise<string> {
  const name = randomUUID();
  await putParcel(store, task, name, Buffer.from(JSON.stringify(work)));
  return name;
}

export async function getWork(store: ObjectStore, task: TaskAddress, name: string): Promise<Work | undefined> {
  const bytes = await getParcel(store, task, name);
  const work = bytes && (JSON.parse(bytes.toString()) as Work);
  const dated = work ? [work.record.attrs, work.record.metadata, work.twin?.metadata] : [];
  for (const part of dated as (Record<string, unknown> | undefined)[])
    for (const key of ["modified_at", "harvested_at", "created", "modified"])
      if (part?.[key]) part[key] = new Date(part[key] as string);
  return work;
}
