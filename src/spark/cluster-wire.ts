import { gunzipSync, gzipSync } from "node:zlib";
import type { S3Settings } from "../schema/settings/settings.js";

/** What a task reads from its standard input. It holds the store's keys and the config, so it must reach no log. */
export interface TaskInput {
  store: { bucket: string; prefix: string; server: Omit<S3Settings, "url"> & { url: string } };
  /** The key of an object that exists for as long as the run waits for the task. */
  marker: string;
  /** Without an order, the task only reaches the store, and reports its version of Node. */
  order?: unknown;
}

/** Starts the line of standard error in which a task says why it failed. */
export const FAILURE_PREFIX = "harvester task failed: ";

/** Plain data as one line that has none of the characters which TRANSFORM takes for delimiters. */
export function toLine(data: unknown): string {
  return gzipSync(JSON.stringify(data), { level: 1 }).toString("base64");
}

export function fromLine(line: string): unknown {
  return JSON.parse(gunzipSync(Buffer.from(line, "base64")).toString());
}
