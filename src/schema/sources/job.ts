import { type Static, Type } from "@sinclair/typebox";
import { tryParsePath } from "../../lib/path.js";
import { section, text } from "../config/building-blocks.js";
import { placeholderFaults } from "../config/call-rules.js";
import { expressionFaults } from "../config/expression.js";
import type { Fault } from "../config/fault.js";
import { expression } from "../config/publish.js";
import { type Placeholder, placeholdersIn } from "../config/template.js";
import type { KeyedDestination, LocateUrl } from "./spec.js";

export const Job = section(
  {
    status_url: Type.Optional(
      text(
        "Where to ask for the export's state. `${job.PATH}` is a value of the latest reply that has it. Default: the first reply's `Location`.",
        "/exports/${job.id}",
      ),
    ),
    done_when: expression("An expression that is true for the status of a finished export.", "status = 'done'"),
    failed_when: Type.Optional(
      expression(
        "An expression that is true for the status of a failed export. Default: a status such as `failed` or `cancelled`.",
        "status = 'failed'",
      ),
    ),
    result_url: Type.Optional(
      text(
        "Where the result is. Default: the last status reply's `Location`, or that reply itself.",
        "${job.download_url}",
      ),
    ),
  },
  { description: "For a request that starts an [export](api-exports.md), which is waited for and then downloaded." },
);

export type Job = Static<typeof Job>;

const URL_KEYS = ["status_url", "result_url"] as const;

export function isFromJob({ name }: Placeholder): boolean {
  return name.startsWith("job.");
}

/** An address that a reply gives is checked when it is called, and a relative one is on the source's own host. */
export function jobDestinations(job: Job | undefined, locate: LocateUrl): KeyedDestination[] {
  return URL_KEYS.flatMap((key): KeyedDestination[] => {
    const url = job?.[key];
    return url !== undefined && /^(https?:|\$\{secret:)/i.test(url) ? [[["job", key], locate(url)]] : [];
  });
}

export function* jobFaults(job: Job): Generator<Fault> {
  const at = ["source", "job"];
  for (const key of ["done_when", "failed_when"] as const)
    if (job[key] !== undefined) yield* expressionFaults(job[key], [...at, key]);
  for (const key of URL_KEYS) {
    const url = job[key];
    if (url === undefined) continue;
    yield* placeholderFaults({ [key]: url }, at, ["job.PATH"]);
    const fault = urlFault(url);
    if (fault) yield { at: [...at, key], ...fault };
  }
}

function urlFault(url: string): Omit<Fault, "at"> | undefined {
  const placeholders = placeholdersIn(url);
  if (placeholders.some((each) => isFromJob(each) && !tryParsePath(each.name.slice("job.".length))))
    return { message: "holds a placeholder that is not a path", hint: "Join keys with dots, as in ${job.data.id}." };
  if (url.startsWith("${job.")) {
    if (placeholders.every(isFromJob)) return undefined;
    const hint = "Put the secret under auth, or write the scheme and host into the URL.";
    return { message: "would send a secret to a host that a reply chooses", hint };
  }
  if (!/^(https?:\/\/|\/(?![/\\])|\$\{secret:)/i.test(url))
    return { message: "is not an HTTP address", hint: "Write it whole, or as a path such as /exports/${job.id}." };
  if (placeholdersIn(/^[^/]*(\/\/)?[^/?#]*/.exec(url)![0]).some(isFromJob))
    return { message: "takes its host from a reply", hint: "Put the reply's values after the host and a slash." };
  return undefined;
}
