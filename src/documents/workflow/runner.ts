import pLimit, { type LimitFunction } from "p-limit";
import { requireSetting, type Settings } from "../../schema/settings/settings.js";
import type { ObjectStore } from "../../storage/stores/store.js";
import { dueAction, perform } from "./perform.js";
import { type Plan, uses } from "./plan.js";
import { Dispatcher } from "./tasks/dispatcher.js";
import type { Toolbox } from "./toolbox.js";
import type { Work } from "./work.js";

const MAX_AT_ONCE = 32;
const MAX_LOSSES = 3;

/** Takes a run's documents through their workflows. An action that has workers goes to its queue, and any other runs here. */
export class WorkflowRunner {
  private readonly limit: LimitFunction;
  private dispatcher?: Promise<Dispatcher>;

  constructor(
    private readonly toolbox: Toolbox,
    private readonly parts: { settings: Settings; store: ObjectStore; signal: AbortSignal },
  ) {
    this.limit = pLimit(parts.settings.documents.concurrency);
  }

  /** How many documents must be in flight to keep this process and all workers busy. */
  async capacity(): Promise<number> {
    const { concurrency } = this.limit;
    const workers = Math.max(1, ...((await (await this.queues())?.workers())?.values() ?? []));
    return Math.max(concurrency, Math.min(MAX_AT_ONCE, concurrency * workers));
  }

  /**
   * Throws if the workflow needs a server that is not configured. Call it before any document starts on the workflow.
   */
  async checkServers(plan: Plan): Promise<void> {
    const { rabbitmqUrl, documents } = this.parts.settings;
    if (uses(plan, "send-to-queue")) requireSetting(rabbitmqUrl, "HARVESTER_RABBITMQ_URL", "send-to-queue");
    if (uses(plan, "speech") && !(await (await this.queues())?.workers())?.has("speech"))
      requireSetting(documents.speech, "HARVESTER_SPEECH_URL", "the action speech, which has no worker");
  }

  async run(given: Work, bytes: Buffer): Promise<Work> {
    const tools = this.toolbox.toolsFor(() => Promise.resolve(bytes));
    const queues = await this.queues();
    let work = given;
    let losses = 0;
    for (let action; (action = dueAction(work));) {
      if (queues && losses < MAX_LOSSES && (await queues.workers()).has(action.type)) {
        const result = await queues.dispatch(work, bytes);
        if (typeof result === "object") work = result;
        else losses = result === "lost" ? losses + 1 : MAX_LOSSES;
      } else await this.limit(perform, work, tools);
    }
    return work;
  }

  private async queues(): Promise<Dispatcher | undefined> {
    const { settings, store, signal } = this.parts;
    return settings.rabbitmqUrl
      ? (this.dispatcher ??= this.toolbox.broker().then((broker) => new Dispatcher(broker, store, signal)))
      : undefined;
  }
}
