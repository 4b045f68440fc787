import { hostname, totalmem } from "node:os";
import { UsageError } from "../../lib/problem.js";
import { bytesOf, SIZE } from "../../lib/units.js";
import { type HostRule, hostRulesIn } from "../tenancy/addresses.js";
import { duration, type Environment, invalid, matching, type SettingName, webUrl } from "./environment.js";
import { readSettings, type Settings, type Trust } from "./settings.js";

export interface ConsulSettings {
  url: URL;
  token?: string;
  advertisedHost: string;
}

export interface OidcSettings {
  issuer: string;
  audience: string;
  /** The name of the claim that lists a token's pipelines. */
  pipelinesClaim: string;
  requiresPipelines: boolean;
  /** The console's client, and what it asks for. */
  clientId: string;
  scopes: string;
  consoleAudience?: string;
}

export interface ServiceSettings extends Settings {
  trust: Trust;
  host: string;
  port: number;
  healthPort?: number;
  apiToken?: string;
  oidc?: OidcSettings;
  jobsAtOnce: number;
  endlessJobsAtOnce: number;
  jobMemoryBytes: number;
  drainWaitMs: number;
  maxBodyBytes: number;
  maxUploadBytes: number;
  requestsAMinute: number;
  publicMinioUrl?: URL;
  consul?: ConsulSettings;
}

const JOB_MEMORY = { least: 200e6, usual: 2e9 };

/** The settings of a run, and those of `serve` and `worker`. */
export function readServiceSettings(env: Environment): ServiceSettings {
  const count = (name: SettingName, fallback: number, least = 0, most = 1e9): number => {
    const value = Number(matching(env, name, /^\d+$/) ?? fallback);
    if (value < least || value > most) throw invalid(name);
    return value;
  };
  const size = (name: SettingName, fallback: string): number => bytesOf(matching(env, name, SIZE) ?? fallback);
  const host = env.HARVESTER_HOST || "127.0.0.1";
  const consulUrl = webUrl(env, "HARVESTER_CONSUL_URL");
  const issuerUrl = webUrl(env, "HARVESTER_OIDC_ISSUER");
  // The issuer is shown to everyone who may sign in, and in errors.
  if (issuerUrl?.username || issuerUrl?.password)
    throw new UsageError("SETTING_INVALID", "HARVESTER_OIDC_ISSUER holds a user name or password", "Leave them out.");
  return {
    ...readSettings(env),
    trust: trustOf(env),
    host,
    port: count("HARVESTER_PORT", 8080, 0, 65_535),
    healthPort: env.HARVESTER_HEALTH_PORT ? count("HARVESTER_HEALTH_PORT", 0, 0, 65_535) : undefined,
    apiToken: matching(env, "HARVESTER_API_TOKEN", /^[!-~]+$/),
    oidc: issuerUrl && {
      issuer: env.HARVESTER_OIDC_ISSUER!,
      audience: env.HARVESTER_OIDC_AUDIENCE || "harvester",
      pipelinesClaim: env.HARVESTER_OIDC_PIPELINES_CLAIM || "pipelines",
      requiresPipelines: requiresPipelines(env),
      clientId: env.HARVESTER_OIDC_CLIENT_ID || "harvester-console",
      scopes: env.HARVESTER_OIDC_SCOPES || "openid",
      consoleAudience: env.HARVESTER_OIDC_CONSOLE_AUDIENCE || undefined,
    },
    jobsAtOnce: count("HARVESTER_JOBS", 4),
    endlessJobsAtOnce: count("HARVESTER_ENDLESS_JOBS", 100),
    jobMemoryBytes: jobMemoryBytes(env),
    drainWaitMs: duration(env, "HARVESTER_DRAIN_WAIT", "20s", 0),
    maxBodyBytes: size("HARVESTER_MAX_BODY", "16MB"),
    maxUploadBytes: size("HARVESTER_MAX_UPLOAD", "100GB"),
    requestsAMinute: count("HARVESTER_RATE_LIMIT", 6000, 1),
    publicMinioUrl: webUrl(env, "HARVESTER_MINIO_PUBLIC_URL", /^\/$/),
    consul: consulUrl && {
      url: consulUrl,
      token: env.HARVESTER_CONSUL_TOKEN || undefined,
      advertisedHost: env.HARVESTER_ADVERTISED_HOST || (["0.0.0.0", "::"].includes(host) ? hostname() : host),
    },
  };
}

function jobMemoryBytes(env: Environment): number {
  const setting = matching(env, "HARVESTER_JOB_MEMORY", SIZE);
  if (setting === undefined) {
    const available = Math.min(totalmem(), process.constrainedMemory() || Infinity);
    return Math.max(JOB_MEMORY.least, Math.min(JOB_MEMORY.usual, Math.floor(available / 2)));
  }
  if (bytesOf(setting) < JOB_MEMORY.least) throw invalid("HARVESTER_JOB_MEMORY");
  return bytesOf(setting);
}

/** A claim that the operator names is required by default, or a mistyped name would open every pipeline to every tenant. */
function requiresPipelines(env: Environment): boolean {
  const setting = matching(env, "HARVESTER_OIDC_REQUIRE_PIPELINES", /^(true|false)$/);
  return setting ? setting === "true" : Boolean(env.HARVESTER_OIDC_PIPELINES_CLAIM);
}

function trustOf(env: Environment): Trust {
  const rules = (name: string, setting: SettingName): HostRule[] => {
    const found = hostRulesIn(env[name] ?? "");
    if (found) return found;
    throw invalid(setting, name);
  };
  const bindings = new Map<string, HostRule[]>();
  for (const name of Object.keys(env)) {
    const secret = /^HARVESTER_SECRET_(\w+)_HOSTS$/.exec(name)?.[1];
    if (secret) bindings.set(secret, rules(name, "HARVESTER_SECRET_NAME_HOSTS"));
  }
  return {
    allowHosts: rules("HARVESTER_ALLOW_HOSTS", "HARVESTER_ALLOW_HOSTS"),
    allowTopics: env.HARVESTER_ALLOW_TOPICS?.match(/[^\s,]+/g) ?? [],
    allowPublish: env.HARVESTER_ALLOW_PUBLISH?.match(/[^\s,]+/g) ?? [],
    hostsOfSecret: (name) => bindings.get(name) ?? [],
  };
}
