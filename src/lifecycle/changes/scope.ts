import { createHmac, randomBytes } from "node:crypto";
import { digest } from "../../lib/digest.js";
import type { Session } from "../../run/session.js";
import { type Config, explodePathsOf, outputOf, readOptionsOf } from "../../schema/config/config.js";
import { listScope } from "../../schema/config/http-call.js";
import { specOf } from "../../schema/sources/registry.js";
import { parameterScope, urlScope } from "../../schema/sources/request-scope.js";
import type { Scope } from "../../schema/sources/spec.js";
import type { FactChanges } from "../../schema/stored/facts.js";
import type { StoredScope } from "../../schema/stored/scope.js";
import { CONDITION_KEYS, LOOKBACK_KEYS, START_KEYS } from "./config-keys.js";

export const UPLOADS = "uploads";

/** The facts that make this config the baseline. For a commit after which all output is of this config. */
export async function scopeFacts(config: Config, { writer, clock }: Session): Promise<FactChanges> {
  const earlier = writer.log.scope;
  const scope = scopeOf(config, earlier, clock.now());
  if (!earlier) return { scope };
  const { withEarliestStarts } = await import("./bounds.js");
  return { scope: withEarliestStarts(scope, earlier, config, writer.state) };
}

/** The config's scope, under the key of `earlier`. */
export function scopeOf(config: Config, earlier: StoredScope | undefined, now: Date): StoredScope {
  const { source } = config;
  const spec = specOf(source);
  const secret = earlier?.secret ?? randomBytes(16).toString("hex");
  const values = spec.scope(source, config);
  const reads = digestsOf(values, secret);
  const bounds: StoredScope["bounds"] = {};
  for (const key of [...START_KEYS, ...LOOKBACK_KEYS]) {
    const given = values[key] as string | number | undefined;
    const isSame = earlier !== undefined && earlier.reads[key] === reads[key];
    const bound = isSame ? earlier.bounds[key] : given === "latest" ? now.toISOString() : given;
    if (bound !== undefined && Object.hasOwn(values, key)) bounds[key] = bound;
  }
  const kind = spec.takesUploads ? UPLOADS : (spec.positionName ?? source.type);
  return { secret, kind, reads, shapes: digestsOf(shapeOf(config), secret), bounds };
}

/** The keys whose digests differ, or that only one side has. */
export function changedKeys(before: Record<string, string>, after: Record<string, string>): string[] {
  return Object.keys({ ...after, ...before }).filter((key) => before[key] !== after[key]);
}

function shapeOf(config: Config): Scope {
  const { source, fields, filter, transform, contract, enrich } = config;
  const { format, compression, partBytes } = outputOf(config);
  const reading = Object.entries(readOptionsOf(config)).map(([key, value]) => [`source.${key}`, value]);
  return {
    ...(Object.fromEntries(reading) as Scope),
    "source.metadata": specOf(source).messageOptions?.(source).metadata,
    "source.join": "join" in source ? source.join : undefined,
    "source.for_each.into": specOf(source).itemKey?.(source),
    fields,
    explode: config.explode && explodePathsOf(config),
    filter,
    transform,
    contract,
    enrich: enrich && [
      urlScope(enrich.url),
      parameterScope(enrich.query),
      parameterScope(enrich.body),
      enrich.into,
      enrich.value_path ?? listScope(enrich),
    ],
    "output.format": format,
    "output.compression": compression,
    "output.part_size": partBytes,
    "output.lineage": outputOf(config).lineage,
    "output.partition_by": config.output?.partition_by,
  };
}

function digestsOf(values: Scope, secret: string): Record<string, string> {
  const keyed = (value: unknown): string =>
    createHmac("sha256", secret).update(digest(value)).digest("hex").slice(0, 16);
  const digests: Record<string, string> = {};
  for (const [key, value] of Object.entries(values)) {
    if (value === undefined) continue;
    const parts = CONDITION_KEYS.includes(key) && typeof value === "object" ? Object.entries(value!) : [value];
    if (parts.length > 0) digests[key] = parts.map(keyed).sort().join(" ");
  }
  return digests;
}
