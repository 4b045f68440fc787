import { call, formOf, request, withQuery } from "../api/client.js";
import { type Exact, exactList } from "../api/exact.js";
import type { Config, Draft, Sample } from "../api/types.js";
import { valueIn, withValues } from "./config-text.js";

export type ExactSample = Omit<Sample, "records"> & { records: Exact[] };

const unset = (...keys: string[]): Record<string, undefined> => Object.fromEntries(keys.map((key) => [key, undefined]));
const AFTER_SAMPLING = unset("fields", "contract", "schedule", "publish");
const TIMING = unset("mode", "interval", "end_date", "until", "processing");

/** The config less what plays no part in a sample, and less the choice of fields, which is made from it. */
export function samplingConfig(text: string): string {
  return withValues(text, AFTER_SAMPLING);
}

/** Equal for two configs that give the same sample. */
export function readingOf(config: Partial<Config> | undefined): string {
  return JSON.stringify({ ...config, ...AFTER_SAMPLING, source: { ...config?.source, ...TIMING } });
}

/** `file` is one to send, or the name of an upload. Without it, the server reads the source. */
export async function takeSample(
  config: string,
  file: File | string | undefined,
  signal: AbortSignal,
): Promise<ExactSample> {
  const [address, body] =
    file instanceof File
      ? ["/preview", formOf("config", config, file)]
      : [withQuery("/preview", { upload: file }), config];
  const reply = await (await request(address, { method: "POST", body, signal })).text();
  return { ...(JSON.parse(reply) as Sample), records: exactList(reply, "records") };
}

/** What the server makes of a source, by key. */
export interface Guess {
  values: Record<string, unknown>;
  notices: Draft["notices"];
}

export async function guesses(config: string, file?: File): Promise<Guess> {
  const draft = await call<Draft>("POST", "/draft", file ? formOf("config", config, file) : config);
  const keys = ["source.format", "source.records_path"];
  if (draft.source.type === "api") keys.push("source.pagination");
  // The address has lost its page parameters. One with a credential comes back masked.
  if (draft.source.type === "api" && !draft.source.url.includes("[hidden]")) keys.push("source.url");
  return { values: Object.fromEntries(keys.map((at) => [at, valueIn(draft, at)])), notices: draft.notices };
}
