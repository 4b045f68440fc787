import { createRequire } from "node:module";
import type ipaddrModule from "ipaddr.js";

/** A name, `*.name`, an address or a range, with or without a port. */
export interface HostRule {
  host: string;
  port?: number;
}

export interface Destination {
  /** As the config or a server named it. */
  host: string;
  port: number;
}

/** Loaded on demand, since only the service has tenants to check. */
const ipaddr = (): typeof ipaddrModule => createRequire(import.meta.url)("ipaddr.js") as typeof ipaddrModule;

/** Azure's platform address, which lies in a public range. */
const PLATFORM_ADDRESS = "168.63.129.16";

/** Undefined unless each entry of the comma-separated list is a rule. */
export function hostRulesIn(list: string): HostRule[] | undefined {
  const rules = list
    .split(/[\s,]+/)
    .filter(Boolean)
    .map((entry) => {
      const [, host = entry, port] = /^(\[.*\]|[^:]*):(\d{1,5})$/.exec(entry) ?? [];
      return { host: plainHost(host), port: port === undefined ? undefined : Number(port) };
    });
  const isSound = ({ host }: HostRule): boolean =>
    /^(\*\.)?[\w-]+(\.[\w-]+)*$/.test(host) || rangeOf(host) !== undefined;
  return rules.every(isSound) ? rules : undefined;
}

/** Undefined unless the text is a list of `host:port`. */
export function brokersIn(text: string): string[] | undefined {
  const brokers = text.split(",").map((broker) => broker.trim());
  return brokers.every((broker) => /^[\w.-]+:\d+$/.test(broker) && URL.canParse(`kafka://${broker}`))
    ? brokers
    : undefined;
}

export function parseUrl(text: string): URL | undefined {
  return URL.canParse(text) ? new URL(text) : undefined;
}

export function destinationOf({ protocol, hostname, port }: URL): Destination {
  return {
    host: plainHost(hostname),
    port: Number(port || (protocol.startsWith("postgres") ? 5432 : protocol === "https:" ? 443 : 80)),
  };
}

export function isListed({ host, port }: Destination, rules: HostRule[]): boolean {
  const name = plainHost(host);
  const address = ipaddr().isValid(name) ? ipaddr().process(name) : undefined;
  return rules.some((rule) => {
    if ((rule.port ?? port) !== port) return false;
    const range = rangeOf(rule.host);
    if (range) return address?.kind() === range[0].kind() && address.match(range);
    return !address && (rule.host.startsWith("*.") ? name.endsWith(rule.host.slice(1)) : name === rule.host);
  });
}

/** Whether a tenant's config may connect to `address`, which is what the destination's name resolves to. */
export function mayConnect(destination: Destination, address: string, allowed: HostRule[]): boolean {
  return isPublic(address) || isListed(destination, allowed) || isListed({ ...destination, host: address }, allowed);
}

function isPublic(text: string): boolean {
  const address = ipaddr().process(text);
  const isGlobal = address.kind() === "ipv4" || address.match(ipaddr().parseCIDR("2000::/3"));
  return isGlobal && address.range() === "unicast" && address.toString() !== PLATFORM_ADDRESS;
}

function rangeOf(text: string): ReturnType<typeof ipaddrModule.parseCIDR> | undefined {
  const range = text.includes("/") ? text : `${text}/${text.includes(":") ? 128 : 32}`;
  return ipaddr().isValidCIDR(range) ? ipaddr().parseCIDR(range) : undefined;
}

function plainHost(host: string): string {
  return host.toLowerCase().replace(/^\[|\]$|\.$/g, "");
}
