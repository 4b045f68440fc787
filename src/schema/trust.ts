import { isIP } from "node:net";
import { brokersIn, type Destination, destinationOf, isListed, mayConnect, parseUrl } from "./addresses.js";
import { asList } from "./building-blocks.js";
import type { Config } from "./config.js";
import { compileContract } from "./contract.js";
import { type Fault, type KeyPath, valueAt } from "./fault.js";
import type { Call } from "./http-call.js";
import { bucketFor } from "./file-source.js";
import { globOf } from "./linear-regex.js";
import { messageOf } from "./problem.js";
import { nameOfTarget } from "./publish.js";
import type { Settings, Trust } from "./settings.js";
import { fillUrl, placeholdersIn, solePlaceholder, stringsIn } from "./template.js";

/** A part of a config that connects to the outside. Any of its secrets may reach any of its destinations. */
interface Reach {
  at: KeyPath;
  /** Undefined stands for an address that cannot be read. */
  destinations: [KeyPath, Destination | undefined][];
}

export const PUBLISH_HINT = "Have the operator add it to HARVESTER_ALLOW_PUBLISH.";

const KEY_FILES = [
  ...["ca", "cert", "key"].flatMap((name) => [
    ["source", "tls", name],
    ["source", "ssl", name],
    ["enrich", "tls", name],
  ]),
  ["source", "private_key"],
];

/** What a tenant's valid config asks for and may not have. Names are checked later, on the address connected to. */
export function* tenantFaults(config: Config, { secret }: Pick<Settings, "secret">, trust: Trust): Generator<Fault> {
  for (const at of KEY_FILES) {
    const value = valueAt(config, at) as string | undefined;
    if (value === undefined || value.includes("-----BEGIN") || solePlaceholder(value)) continue;
    yield { at, message: "cannot be a file's path", hint: "Give the PEM text itself, or a ${secret:NAME}." };
  }
  for (const reach of reachesOf(config, secret)) yield* reachFaults(config, reach, trust);
  yield* platformFaults(config, trust);
  yield* targetFaults(config, trust);
  try {
    if (config.contract) compileContract(config.contract, { isLinear: true });
  } catch (error) {
    const hint = "Write its patterns without lookahead, lookbehind or back references.";
    yield { at: ["contract"], message: `has a pattern that cannot run in linear time: ${messageOf(error)}`, hint };
  }
}

export function reachesOf({ source, enrich }: Config, secret: Settings["secret"]): Reach[] {
  const located = (url: string): Destination | undefined => {
    const filled = parseUrl(fillUrl(url, ({ name, argument }) => (name === "secret" && secret(argument!)) || "_"));
    return filled && destinationOf(filled);
  };
  const ofCall = (part: string, { url, auth }: Call): Reach => {
    const urls: [KeyPath, string][] = [[[part, "url"], url]];
    if (auth?.type === "login") urls.push([[part, "auth", "url"], auth.url]);
    if (auth?.type === "oauth2") urls.push([[part, "auth", "token_url"], auth.token_url]);
    return { at: [part], destinations: urls.map(([at, text]) => [at, located(text)]) };
  };
  const ofSource = (key: string, destinations: (Destination | undefined)[]): Reach => ({
    at: ["source"],
    destinations: destinations.map((destination) => [["source", key], destination]),
  });
  const reaches: Reach[] = [];
  if (source.type === "api") reaches.push(ofCall("source", source));
  if (source.type === "database") reaches.push(ofSource("url", [located(source.url)]));
  if (source.type === "sftp") reaches.push(ofSource("host", [{ host: source.host, port: source.port ?? 22 }]));
  if (source.type === "external-kafka") {
    const brokers = brokersIn(asList(source.brokers).join())!.map((broker) => broker.split(":"));
    reaches.push(
      ofSource(
        "brokers",
        brokers.map(([host, port]) => ({ host: host!, port: Number(port) })),
      ),
    );
  }
  if (!enrich) return reaches;
  // An address from a record gets credentials only on the source's own origin.
  const isFromRecord = solePlaceholder(enrich.url)?.name.startsWith("record.") && source.type === "api";
  return [...reaches, ofCall("enrich", isFromRecord ? { ...enrich, url: source.url } : enrich)];
}

function* reachFaults(config: Config, { at, destinations }: Reach, trust: Trust): Generator<Fault> {
  const faults: Fault[] = [];
  for (const [text, below] of stringsIn(valueAt(config, at))) {
    for (const { name, argument } of placeholdersIn(text)) {
      const bound = name === "secret" ? trust.hostsOfSecret(argument!) : undefined;
      const stray = bound && destinations.find(([, destination]) => !destination || !isListed(destination, bound));
      if (!stray) continue;
      faults.push({
        at: [...at, ...below],
        message: `uses the secret ${argument}, which is not bound to the host in ${stray[0].join(".")}`,
        hint: `Have the operator add that host to HARVESTER_SECRET_${argument}_HOSTS.`,
      });
    }
  }
  // Saying more would tell of an address that is itself a secret.
  if (faults.length > 0) return yield* faults;
  for (const [where, destination] of destinations) {
    if (!destination || !isIP(destination.host) || mayConnect(destination, destination.host, trust.allowHosts))
      continue;
    const hint = "Use a public address, or have the operator add this one to HARVESTER_ALLOW_HOSTS.";
    yield { at: where, message: "is a private, loopback or link-local address", hint };
  }
  for (const headers of [
    [...at, "headers"],
    [...at, "auth", "headers"],
  ]) {
    const name = Object.keys(valueAt(config, headers) ?? {}).find(isHostHeader);
    if (name) yield hostHeaderFault([...headers, name]);
  }
  for (const key of ["name", "header"])
    if (isHostHeader(String(valueAt(config, [...at, "auth", key])))) yield hostHeaderFault([...at, "auth", key]);
}

/** On a shared front, such as a CDN, it would lead a secret to another's server. */
function isHostHeader(name: string): boolean {
  return /^\s*host\s*$/i.test(name);
}

function hostHeaderFault(at: KeyPath): Fault {
  return { at, message: "cannot set the Host header", hint: "Put the host into the URL." };
}

function* platformFaults({ id, source }: Config, { allowTopics }: Trust): Generator<Fault> {
  const onlyDefault = (key: string, value: string): Fault => ({
    at: ["source", key],
    message: `can only be "${value}"`,
    hint: "Remove it.",
  });
  if (source.type === "very-large-file" && (source.bucket ?? bucketFor(id)) !== bucketFor(id))
    yield onlyDefault("bucket", bucketFor(id));
  if (source.type !== "kafka") return;
  if ((source.group_id ?? `harvester-${id}`) !== `harvester-${id}`) yield onlyDefault("group_id", `harvester-${id}`);
  if (!isAmong(allowTopics, id, source.topic)) {
    const hint = "Have the operator add it to HARVESTER_ALLOW_TOPICS.";
    yield { at: ["source", "topic"], message: "is not open to this pipeline", hint };
  }
}

function* targetFaults({ id, documents, publish = [] }: Config, trust: Trust): Generator<Fault> {
  for (const [i, target] of publish.entries())
    if (!mayPublish(trust, id, nameOfTarget(target)))
      yield { at: ["publish", i], message: "is not open to this pipeline", hint: PUBLISH_HINT };
  for (const [r, { actions }] of typeof documents?.workflow === "object" ? documents.workflow.rules.entries() : []) {
    for (const [a, action] of actions.entries()) {
      if (action.type !== "send-to-queue" || mayPublish(trust, id, `queue:${action.queue}`)) continue;
      yield {
        at: ["documents", "workflow", "rules", r, "actions", a, "queue"],
        message: "is not open to this pipeline",
        hint: PUBLISH_HINT,
      };
    }
  }
}

/** A target is its kind and its name, as in `queue:review`. */
export function mayPublish({ allowPublish }: Trust, pipeline: string, target: string): boolean {
  return isAmong(allowPublish, pipeline, target);
}

function isAmong(patterns: string[], pipeline: string, name: string): boolean {
  return patterns.some((pattern) => globOf(pattern.replaceAll("{id}", pipeline)).test(name));
}
