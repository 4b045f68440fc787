import pMap from "p-map";
import { digest } from "../../lib/digest.js";
import { HarvesterError } from "../../lib/problem.js";
import type { Documents } from "../../schema/documents/documents.js";
import {
  type ActionOf,
  actionsOf,
  type ActionType,
  type Expression,
  isRedaction,
} from "../../schema/documents/workflow.js";
import type { Trust } from "../../schema/settings/settings.js";
import { mayPublish, PUBLISH_HINT } from "../../schema/tenancy/trust.js";
import { keys } from "../../storage/keys.js";
import { encodeRecord, getRecord } from "../../storage/records.js";
import type { ObjectStore } from "../../storage/stores/store.js";
import { VersionedRegistry } from "../../storage/versioned-registry.js";
import { READER_VERSION, type WorkflowVersion } from "../catalog/record.js";
import { type Step, stepsOf } from "./rules/engine.js";

/** A snapshot of a workflow, with the stored expressions and tags that it refers to. */
export interface Plan extends WorkflowVersion {
  steps: Step[];
  expressions: Record<string, Expression>;
  tags: Record<string, string[]>;
}

export async function planOf(store: ObjectStore, named: Documents["workflow"] = { rules: [] }): Promise<Plan> {
  const stored = typeof named === "string" ? await new VersionedRegistry(store, "workflow").require(named) : undefined;
  const workflow = typeof named === "string" ? stored!.value : named;
  const content: Omit<Plan, keyof WorkflowVersion> = { steps: stepsOf(workflow), expressions: {}, tags: {} };
  for (const action of actionsOf(workflow)) {
    if (action.type !== "boilerplate") continue;
    for (const tag of action.tags ?? [])
      content.tags[tag] = (await new VersionedRegistry(store, "tag").require(tag)).value.expressions;
    for (const id of expressionIds(action, content))
      content.expressions[id] = (await new VersionedRegistry(store, "expression").require(id)).value;
  }
  const version = { name: stored?.name, version: stored?.version };
  return { ...version, digest: digest([version, content, READER_VERSION]), ...content };
}

export function expressionIds(
  { expressions = [], tags = [] }: ActionOf<"boilerplate">,
  plan: Pick<Plan, "tags">,
): string[] {
  return [...new Set([...expressions, ...tags.flatMap((tag) => plan.tags[tag]!)])];
}

export function uses({ steps }: Plan, type: ActionType): boolean {
  return steps.some(({ action }) => action.type === type);
}

export function redacts({ steps }: Plan): boolean {
  return steps.some(({ action }) => isRedaction(action));
}

export function checkQueues({ steps }: Plan, pipeline: string, trust?: Trust): void {
  for (const { action } of steps) {
    if (trust && action.type === "send-to-queue" && !mayPublish(trust, pipeline, `queue:${action.queue}`))
      throw new HarvesterError(
        "TARGET_REFUSED",
        `The workflow's queue ${action.queue} is not open to this pipeline`,
        PUBLISH_HINT,
      );
  }
}

/**
 * Stores the plan for the documents that are pinned to it. Also marks a pipeline that redacts, since its originals stay
 * sensitive.
 */
export async function keepPlan(store: ObjectStore, pipeline: string, plan: Plan): Promise<void> {
  for (const [key, record] of [
    ...(redacts(plan) ? [[keys.redacts(pipeline), {}] as const] : []),
    [keys.plan(pipeline, plan.digest), plan] as const,
  ])
    if (!(await store.stat(key))) await store.create(key, encodeRecord(record));
}

export function keptPlan(store: ObjectStore, pipeline: string, { digest }: WorkflowVersion): Promise<Plan | undefined> {
  return getRecord<Plan>(store, keys.plan(pipeline, digest));
}

/** Every version of its workflow that the pipeline has run under. */
export async function keptPlans(store: ObjectStore, pipeline: string): Promise<Plan[]> {
  const kept = await store.list(keys.plans(pipeline));
  const plans = await pMap(kept, ({ key }) => getRecord<Plan>(store, key), { concurrency: 8 });
  return plans.filter((plan) => plan !== undefined);
}
