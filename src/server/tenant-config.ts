import { decodeText } from "../formats/text.js";
import { MIB } from "../lib/limits.js";
import { HarvesterError, messageOf } from "../lib/problem.js";
import { withinTimeLimit } from "../lib/time-limit.js";
import type { Config } from "../schema/config/config.js";
import { readJsonText } from "../schema/config/config-text.js";
import type { Fault } from "../schema/config/fault.js";
import { unmask } from "../schema/config/masking.js";
import { configFaults, validateConfig, type Validation, validationOf } from "../schema/config/validate.js";
import { tenantFaults } from "../schema/tenancy/trust.js";
import type { StoredPipeline } from "./pipelines.js";
import type { Platform } from "./platform.js";

export const MAX_CONFIG_BYTES = MIB;
export const MAX_CONFIG_SECONDS = 5;

export type TenantConfig = Validation & { earlier?: StoredPipeline };

/**
 * Checks a config that has come over REST or RabbitMQ, and finds the stored one of its id.
 * `prepare` sees it first, may change it, and may throw.
 */
export async function readTenantConfig(
  bytes: Buffer,
  { settings, pipelines }: Platform,
  prepare: (value: Record<string, unknown>) => Fault[],
): Promise<TenantConfig> {
  let read: ReturnType<typeof readJsonText>;
  try {
    if (bytes.length > MAX_CONFIG_BYTES) throw new Error(`it is larger than ${MAX_CONFIG_BYTES / MIB} MiB`);
    const text = await decodeText(bytes);
    read = withinTimeLimit(MAX_CONFIG_SECONDS, () => readJsonText(text, "config", configFaults, prepare));
  } catch (error) {
    if (error instanceof HarvesterError && error.code === "FORBIDDEN") throw error;
    const reason = error instanceof RangeError ? "it is nested too deeply" : messageOf(error);
    return validationOf(undefined, [
      { at: [], message: `cannot be read: ${reason}`, hint: "Send one JSON object in UTF-8." },
    ]);
  }
  const { value, faults, locate } = read;
  if (faults.length > 0) return validationOf(value, faults, locate);
  const config = value as Config;
  const earlier = await pipelines.getIfSound(config.id);
  faults.push(...unmask(config, earlier?.config));
  if (faults.length === 0) faults.push(...tenantFaults(config, settings, settings.trust));
  return { ...validationOf(config, faults, locate), earlier };
}

/**
 * Revalidates a stored config, since the operator's rules or Harvester's version may have changed since it was stored.
 */
export function validateAgain(config: unknown, settings: Platform["settings"]): Validation {
  const validation = validateConfig(config);
  return validation.ok
    ? validationOf(config, [...tenantFaults(validation.config, settings, settings.trust)])
    : validation;
}
