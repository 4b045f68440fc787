import { randomUUID } from "node:crypto";
import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { describe, inject, onTestFinished } from "vitest";
import { PASSWORD, USER } from "../../scripts/services/server.js";
import { Services } from "../../scripts/services/services.js";
import { inboxOf } from "../../src/handlers/file.js";
import { readSettings, runPipeline } from "../../src/index.js";
import { systemClock } from "../../src/lib/clock.js";
import { currentRecords } from "../../src/outputs/read-stored.js";
import { openStore } from "../../src/storage/stores/open-store.js";

export const serverSettings = inject("settings");

/** A suite that needs these servers. */
export function withServers(names, title, body) {
  const skip = names.some((name) => inject("missing").includes(name));
  describe.skipIf(skip)([...names.map((name) => `[${name}]`), title].join(" "), body);
}

/** Servers for this test alone, which it may stop and start. */
export async function ownServers(...names) {
  const services = new Services(scratchFolder(), true);
  onTestFinished(() => Promise.all(names.map((name) => services.crash(name))));
  for (const name of names) await services.up(name);
  return services;
}

export function onBothStores(title, body) {
  withServers([], `${title}, on a folder`, () => body("folder"));
  withServers(["minio"], `${title}, on MinIO`, () => body("minio"));
}

export function scratchFolder() {
  return mkdtempSync(join(inject("root"), "case-"));
}

export function scratchFile(name, content, folder = scratchFolder()) {
  const path = join(folder, name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, typeof content === "string" || content instanceof Uint8Array ? content : JSON.stringify(content));
  return path;
}

/** An empty store of its own, with shorthands for one pipeline in it. `kind` is "folder", "minio", "minio-prefix" or "seaweedfs". */
export async function newWorld(kind = "folder", extraEnv = {}) {
  const id = `p-${randomUUID().slice(0, 8)}`;
  const s3 = {
    HARVESTER_MINIO_URL: kind === "seaweedfs" ? serverSettings.TEST_SEAWEEDFS_URL : serverSettings.HARVESTER_MINIO_URL,
    HARVESTER_MINIO_ACCESS_KEY: USER,
    HARVESTER_MINIO_SECRET_KEY: PASSWORD,
  };
  const env = {
    ...(kind === "folder"
      ? { HARVESTER_STORE: scratchFolder() }
      : { ...s3, HARVESTER_STORE: `s3://${id}${kind === "minio-prefix" ? "/team/prod" : ""}` }),
    ...extraEnv,
  };
  const settings = readSettings(env);
  const store = await openStore(settings.store);
  await store.prepare();
  onTestFinished(() => store.close());

  const config = ({ source = {}, ...rest } = {}) => ({
    id,
    source: { type: "file", format: "csv", ...source },
    ...rest,
  });
  const contents = async (prefix) => {
    const entries = [];
    for (const { key } of await store.list(prefix))
      entries.push([key.slice(prefix.length), String(await store.get(key))]);
    return Object.fromEntries(entries);
  };
  return {
    id,
    env,
    settings,
    store,
    config,
    contents,
    configFile: (changes) => scratchFile("config.json", config(changes)),
    upload: (name, content) => store.put(`upload/${id}/${name}`, [Buffer.from(content)]),
    run: (changes, options = {}) => runPipeline(config(changes), { settings, ...options }),
    /** Into the pipeline's own bucket, where the store has buckets. */
    async uploadLarge(name, content) {
      const inbox = inboxOf(config({ source: { type: "very-large-file" } }), store);
      await inbox.store.prepare();
      await inbox.store.put(inbox.prefix + name, [Buffer.from(content)]);
    },
    rejects: async () =>
      Object.values(await contents(`rejected/${id}/`))
        .join("")
        .split("\n")
        .slice(0, -1)
        .map((line) => JSON.parse(line)),
    harvest: () => contents(`harvest/${id}/`),
    lines: async () =>
      String(await buffer(currentRecords(store, id)))
        .split("\n")
        .slice(0, -1),
    log: async () => Object.values(await contents(`state/${id}/log/`)).map((text) => JSON.parse(text)),
  };
}

export const codes = (list) => list.map(({ code }) => code);

/** A clock by which every earlier lease has lapsed. */
export const hoursLater = (hours) => ({ ...systemClock, now: () => new Date(Date.now() + hours * 3_600_000) });

/** Time that passes only when someone sleeps, or when a test moves `time`. */
export function fakeClock(start = "2026-06-01T00:00:00Z") {
  const clock = {
    time: Date.parse(start),
    now: () => new Date(clock.time),
    async sleep(ms, signal) {
      const end = clock.time + Math.ceil(ms);
      await new Promise((resolve) => setImmediate(resolve));
      signal.throwIfAborted();
      clock.time = Math.max(clock.time, end);
    },
  };
  return clock;
}

export function seededRandom(seed) {
  let state = seed;
  return () => (state = (Math.imul(state, 1664525) + 1013904223) >>> 0) / 2 ** 32;
}

export function csvOf(rows, tag = "r") {
  return `id,name\n${Array.from({ length: rows }, (_, i) => `${i + 1},${tag}${i + 1}\n`).join("")}`;
}
