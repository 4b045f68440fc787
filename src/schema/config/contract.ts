import { Ajv, type ErrorObject, type ValidateFunction } from "ajv";
import { Ajv2019 } from "ajv/dist/2019.js";
import { Ajv2020 } from "ajv/dist/2020.js";
import ajvFormats from "ajv-formats";
import type { Decimal } from "../../lib/decimal.js";
import { linearRegex } from "../../lib/linear-regex.js";
import { judgeDoubles, judgeStandIns } from "./contract-keywords.js";
import { isLongNumber, NUMBER_KEYWORDS, type ParsedRecord } from "./long-numbers.js";

/** Says how a record breaks the contract, or returns undefined if it meets it. It takes a `ParsedRecord`. */
type ContractCheck = (record: unknown, numbers?: ParsedRecord["numbers"]) => string | undefined;

/** Throws if `contract` is not a usable JSON Schema. With `isLinear`, no pattern can hold up the process. */
export function compileContract(
  { $schema: draft, ...schema }: Record<string, unknown>,
  { isLinear = false } = {},
): ContractCheck {
  if (schema.$async) throw new Error("$async is not supported");
  const ajv = newAjv(draft, isLinear);
  void ajv.validateSchema(withRoundedLimits(schema) as object, true);
  judgeDoubles(ajv, JSON.stringify(schema).includes('"$number"'));
  const validateDoubles = ajv.compile(schema);

  // Most pipelines never see a long number, so the exact validator is compiled lazily.
  let validateStandIns: ValidateFunction | undefined;
  let currentNumbers: Map<number, Decimal>;
  function compileForStandIns(): ValidateFunction {
    const exactAjv = newAjv(draft, isLinear);
    judgeStandIns(exactAjv, (standIn) => currentNumbers.get(standIn)!);
    return exactAjv.compile(schema);
  }

  return (record, numbers) => {
    if (!numbers) return breachOf(validateDoubles, record);
    currentNumbers = numbers;
    validateStandIns ??= compileForStandIns();
    return breachOf(validateStandIns, record);
  };
}

function newAjv(draft: unknown, isLinear: boolean): Ajv {
  const named = typeof draft === "string" ? draft : "";
  const Validator = /draft-0[467]/.test(named) ? Ajv : named.includes("2019-09") ? Ajv2019 : Ajv2020;
  const ajv = new Validator({
    strictTypes: false,
    strictTuples: false,
    strictNumbers: false,
    ownProperties: true,
    validateSchema: false,
    logger: false,
    code: isLinear ? { regExp: Object.assign((pattern: string) => linearRegex(pattern), { code: "linearRegex" }) } : {},
  });
  ajvFormats.default(ajv);
  return ajv;
}

/** The schema as JSON Schema's own meta-schema wants it: with a plain number for each limit. */
function withRoundedLimits(value: unknown, key = ""): unknown {
  if (NUMBER_KEYWORDS.includes(key) && isLongNumber(value)) return Number(value.$number);
  if (Array.isArray(value)) return value.map((item) => withRoundedLimits(item));
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([name, member]) => [name, withRoundedLimits(member, name)]));
}

function breachOf(validate: ValidateFunction, record: unknown): string | undefined {
  return validate(record) ? undefined : validate.errors?.map(describe).join("; ");
}

function describe({ instancePath, message, params }: ErrorObject): string {
  const extra: unknown = params.additionalProperty ?? params.unevaluatedProperty ?? params.allowedValues;
  const where = instancePath.slice(1).replaceAll("/", ".") || "the record";
  if (extra === undefined) return `${where} ${message}`;
  const withBareNumbers = JSON.stringify(extra).replace(/\{"\$number":"([^"]+)"\}/g, "$1");
  return `${where} ${message} (${withBareNumbers})`;
}
