import type { Config } from "../schema/config/config.js";
import type { Target } from "../schema/config/publish.js";
import type { Notice } from "../schema/stored/receipt.js";
import { slowPartOfContract } from "../steps/contract.js";
import { planExpression } from "../steps/expressions/planner.js";

/** A notice for each key of the config that has no compiled form. The results are the same, but come far later. */
export function slowPartsOf(config: Config): Notice[] {
  const expressions: [string, string | undefined][] = [
    ["filter", config.filter],
    ["transform", config.transform],
    ...(config.publish ?? []).flatMap((target, i) => expressionsOf(target, `publish[${i}]`)),
  ];
  const parts = expressions.map(([key, text]) => [key, text && planExpression(text).slowPart]);
  if (config.contract) parts.push(["contract", slowPartOfContract(config)]);
  return parts
    .filter(([, part]) => part !== undefined)
    .map(([key, part]) => ({
      code: "NOT_COMPILED",
      message: `${key} will take the slow way, because of ${part}. Its results are the same.`,
    }));
}

function expressionsOf(target: Target, at: string): [string, string | undefined][] {
  return [
    target.type === "rabbitmq" ? [`${at}.routing_key`, target.routing_key] : [`${at}.key`, target.key],
    [`${at}.body`, target.body],
    ...Object.entries(target.headers ?? {}).map(([name, text]): [string, string] => [`${at}.headers.${name}`, text]),
  ];
}
