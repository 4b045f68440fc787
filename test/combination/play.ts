import { gunzipSync } from "node:zlib";
import { expect } from "vitest";
import { runPipeline } from "../../src/index.js";
import { statusOf } from "../../src/inspect/status.js";
import { verify } from "../../src/inspect/verify.js";
import { StoreError } from "../../src/lib/problem.js";
import { retryRejects } from "../../src/pipeline/retry.js";
import { apiServer, reply } from "../support/api.js";
import { until } from "../support/cli.js";
import { rabbitExchange } from "../support/events.js";
import { gatedStore } from "../support/faults.js";
import { codes, hoursLater, seededRandom } from "../support/world.js";
import { hasDetail, Model, refusedEnding, rowOf } from "./model.js";
import { SOURCES, takesBrokenRows } from "./sources.js";

/** Half of a large delivery is more than the 256 records that are enriched at once. */
const LARGE = { least: 600, most: 700 };
const SMALL = { least: 10, most: 60 };
/** The smaller cuts a delivery into many blocks, and the larger leaves blocks of several slices. */
const BLOCK_BYTES = [2000, 40_000];

export function serversOf({ source, store, publish }) {
  return [
    ...SOURCES[source].servers,
    ...(store === "minio" ? ["minio"] : []),
    ...(publish === "none" ? [] : ["rabbitmq"]),
  ];
}

/** Plays a history that the seed draws from the case's features, and compares the store with the model after each whole run. */
export async function play(features, seed) {
  const pipeline = await Pipeline.open(features, seededRandom(seed));
  await pipeline.deliver("a", SMALL);
  await pipeline.deliver("b", LARGE);
  await pipeline.run();
  if (features.retry) await pipeline.retry();

  await pipeline.deliver("c", SMALL);
  if (features.replace) await pipeline.deliver(pipeline.pick(["a", "b"]), SMALL);
  if (features.publish === "refused") await pipeline.runWithNoExchange();
  await pipeline.run();
  if (features.retry) await pipeline.retry();
}

function written(form, expression) {
  return form === "slow" ? `($power(2, 2); ${expression})` : expression;
}

class Pipeline {
  rowCount = 0;
  attempts = 0;

  static async open(features, random) {
    const model = new Model(features);
    const opened = await SOURCES[features.source].open(features);
    const details = await apiServer(({ path }) => {
      const id = path.slice(1);
      return hasDetail(Number(id.slice(1)), model.retries) ? { of: id } : reply(404);
    });
    const rabbit = features.publish === "none" ? undefined : await rabbitExchange(opened.world.id);
    return Object.assign(new Pipeline(), { features, random, model, opened, details, rabbit, world: opened.world });
  }

  pick(values) {
    return values[Math.floor(this.random() * values.length)];
  }

  config(isRetry) {
    const { features, opened, details, rabbit } = this;
    const config = {
      id: this.world.id,
      source: { ...opened.source },
      output: { ...opened.output, format: features.output, compression: features.gzip ? "gzip" : "none" },
    };
    // A topic or a table has no such limit.
    if (!["kafka", "database"].includes(features.source)) config.max_rejects = "100%";
    if (features.pins) config.source.columns = { kwh: { type: "number" } };
    if (features.filter) config.filter = written(features.filter, "site != 's0'");
    if (features.enrich) config.enrich = { url: `${details.url}/\${record.id}`, into: "detail", concurrency: 16 };
    if (features.transform) config.transform = written(features.transform, "$merge([$, {'loud': $uppercase(id)}])");
    if (features.fields) config.fields = ["id", "site", "kwh", ...(features.transform ? ["loud"] : [])];
    if (features.contract) config.contract = { properties: { id: { not: { pattern: `${refusedEnding(isRetry)}$` } } } };
    if (rabbit) config.publish = [{ ...rabbit.target, routing_key: "site = 'closed' ? $error('closed') : site" }];
    return JSON.parse(JSON.stringify(config));
  }

  async deliver(name, { least, most }) {
    const count = least + Math.floor(this.random() * (most - least));
    const mayBreak = this.features.badRecords && takesBrokenRows(this.features);
    // One broken row stands near the end, after most of what the steps reject.
    const isBroken = (i) => mayBreak && (i === count - 3 || i % 211 === 100);
    const rows = Array.from({ length: count }, (_, i) => rowOf(++this.rowCount, isBroken(i)));
    await this.opened.deliver(name, rows);
    this.model.deliver(name, rows);
  }

  async run() {
    const receipt = await this.untilWhole((options) => runPipeline(this.config(false), options));
    this.model.run();
    await this.check(receipt);
  }

  async retry() {
    this.model.retries++;
    const receipt = await this.untilWhole((options) => retryRejects(this.config(true), options));
    this.model.retry();
    await this.check(receipt);
  }

  /** The records land, and their events wait. */
  async runWithNoExchange() {
    const { channel } = this.rabbit;
    await channel.deleteExchange("events");
    const receipt = await runPipeline(this.config(false), this.options());
    this.model.run();
    expect(codes(receipt.notices)).toContain("PUBLISH_DELAYED");
    await channel.assertExchange("events", "topic");
    await channel.bindQueue("events", "events", "#");
  }

  options() {
    return {
      settings: { ...this.world.settings, rabbitmqUrl: this.rabbit?.url },
      // A killed attempt's lease has lapsed by the next one's clock.
      clock: hoursLater(++this.attempts / 60),
      tuning: { blockBytes: this.pick(BLOCK_BYTES), ...(this.features.threads && { threads: 2, threadedBytes: 0 }) },
    };
  }

  /** Kills or cancels attempts, each after more writes than the last, until one comes to its end. */
  async untilWhole(attempt) {
    const faults = ["kill", "cancel"].filter((fault) => this.features[fault]);
    for (let limit = 3 + this.random() * 6; ; limit *= 1.5 + this.random()) {
      const fault = this.pick(faults);
      const cancel = new AbortController();
      let writes = 0;
      const store = gatedStore(this.world.settings, async (step) => {
        if (step.startsWith("before") && !step.includes("lease")) writes++;
        if (writes > limit && fault === "kill") throw new StoreError("CRASH", "the process is dead", "");
        if (writes > limit && fault === "cancel") cancel.abort();
        if (fault && step.startsWith("before stage")) await this.letTargetCatchUp(() => writes > limit);
      });
      const receipt = await attempt({ ...this.options(), store, signal: cancel.signal });
      if (fault === undefined || writes <= limit) return receipt;
      expect(codes(receipt.errors).filter((code) => code !== "CRASH" && code !== "EVENT_REJECTED")).toEqual([]);
    }
  }

  /** A target is slower than a small file's parts. This has it work, and tell of its errors, between two of them. */
  async letTargetCatchUp(isStopped) {
    const { world, features } = this;
    if (features.publish === "none" || features.source !== "very-large-file") return;
    if ((await world.log()).at(-1).type !== "pending") return;
    await until(async () => isStopped() || (await statusOf(world.store, world.id)).targets[0].backlog === 0);
  }

  async check(receipt) {
    const { world, model } = this;
    expect(receipt.errors.filter(({ code }) => code !== "EVENT_REJECTED")).toEqual([]);
    expect(byId(await this.storedRecords())).toEqual(byId(model.records()));
    const rejectedIds = (await world.rejects()).map(({ raw }) => /r\d+/.exec(raw)[0]);
    expect(rejectedIds.sort()).toEqual(model.rejectedIds().sort());
    expect(await verify(world.store, world.id)).toMatchObject({ records: model.records().length, problems: [] });
    expect(await world.store.list("staging/")).toEqual([]);
    if (this.rabbit) await this.checkEvents();
  }

  /** As a reader that knows nothing of Harvester gets them. */
  async storedRecords() {
    const records = [];
    for (const { key } of await this.world.store.list(`harvest/${this.world.id}/`)) {
      const bytes = await this.world.store.get(key);
      const text = String(key.endsWith(".gz") ? gunzipSync(bytes) : bytes);
      const isArray = this.features.output === "json";
      records.push(...(isArray ? JSON.parse(text) : text.split("\n").slice(0, -1).map(JSON.parse)));
    }
    return records;
  }

  async checkEvents() {
    const { model } = this;
    const events = new Map((await this.rabbit.received()).map(({ headers, body }) => [headers.event_id, body]));
    const sent = [...events.values()].map((body) => JSON.parse(body));
    expect(sent).toEqual(sent.map(({ id }) => model.maybeStored.get(id)));
    const ids = sent.map(({ id }) => id);
    // Each run of such an API stores its records anew, and so sends them anew.
    const distinctIds = this.features.source === "api-replace" ? [...new Set(ids)] : ids;
    expect(distinctIds.sort()).toEqual(model.publishedIds().sort());
  }
}

function byId(records) {
  return records.toSorted((a, b) => a.id.slice(1) - b.id.slice(1));
}
