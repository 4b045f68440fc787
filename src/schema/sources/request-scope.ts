import type { Scalar } from "../config/building-blocks.js";

// The parts of an HTTP request that choose its records. Credentials and page sizes are left out.

/**
 * Matches a name in snake case. It is stricter than the rule for hiding values, which also takes `author` and
 * `assignee`: an edit of those chooses other records.
 */
const CREDENTIAL =
  /(token|secret|password|passwd|passphrase|signature|credentials?|authorization|(api|access|secret|subscription|app|auth|license|consumer|client|private|service)_?key)$|(^|_)(auth|pass|pwd|sig|jwt|hmac|cookie)$|^(key|app_?id|session_?id)$/;
/** What is renewed along with the signature of a signed URL. */
const SIGNED_WITH = /^(x_amz_.*|x_goog_.*|expires|policy|key_pair_id|awsaccess_key_id|s[eprtv]|spr|sk[a-z]+)$/;
const PAGE_SIZE = /^_?(limit|top|per_?page|page_?size|page_limit|max_?results|batch_?size)$/;
const TENANT_HEADER = /tenant|account|org|project|workspace|customer|company/i;
/** A name and its value in a form, in JSON or in XML. */
const NAMED_VALUE = /(?<![\w.-])([\w.-]+)(=|"\s*:\s*"|>)[^&"<\s]*/g;

function snakeCase(name: string): string {
  return name
    .replace(/([a-z\d])([A-Z])/g, "$1_$2")
    .replace(/[^a-z\d]+/gi, "_")
    .replace(/_$/, "")
    .toLowerCase();
}

function isCredential(name: string): boolean {
  return CREDENTIAL.test(snakeCase(name));
}

function choosing<Value>(parameters: [string, Value][], sizeName?: string): [string, Value][] {
  const isSigned = parameters.some(([name]) => /(^|_)sig(nature)?$/.test(snakeCase(name)));
  return parameters.filter(([name]) => {
    const plain = snakeCase(name);
    return !isCredential(name) && !PAGE_SIZE.test(plain) && name !== sizeName && !(isSigned && SIGNED_WITH.test(plain));
  });
}

/** `sizeName` is the page size's parameter, where the config names one. */
export function urlScope(url: string, sizeName?: string): string {
  const [, address = "", query = ""] = /^([^?]*)\??([^]*)$/.exec(url)!;
  const pairs = query.split("&").filter(Boolean);
  const named = pairs.map((pair): [string, string] => [pair.split("=")[0]!, pair]);
  const kept = choosing(named, sizeName).map(([, pair]) => pair);
  return [address.replace(/^(\w+:\/\/)[^/]*@/, "$1"), ...kept.sort()].join(" ");
}

/** For a query or a body. Undefined if nothing is left. */
export function parameterScope(value: unknown, sizeName?: string): unknown {
  if (typeof value === "string")
    return value.replace(NAMED_VALUE, (whole, name: string) => (isCredential(name) ? name : whole));
  if (Array.isArray(value)) return value.map((item) => parameterScope(item, sizeName));
  if (!value || typeof value !== "object") return value;
  const kept = choosing(Object.entries(value), sizeName)
    .map(([name, member]) => [name, parameterScope(member, sizeName)])
    .filter(([, member]) => member !== undefined);
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}

/** Any header may be a credential, so only those count that say whose data is asked for. */
export function headerScope(headers: Record<string, Scalar> = {}): unknown {
  const kept = Object.entries(headers).filter(([name]) => TENANT_HEADER.test(name) && !/key/i.test(name));
  return parameterScope(Object.fromEntries(kept.map(([name, value]) => [name.toLowerCase(), value])));
}
