import type { Ajv, ErrorObject, ValidateFunction } from "ajv";
import type { Decimal } from "../../lib/decimal.js";
import { linearRegex } from "../../lib/linear-regex.js";
import { ajv07, ajv2019, ajv2020, ajvFormats } from "./ajv.js";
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

function validatorFor(draft: string): typeof Ajv {
  if (/draft-0[467]/.test(draft)) return ajv07().Ajv;
  return draft.includes("2019-09") ? ajv2019().Ajv2019 : ajv2020().Ajv2020;
}

function newAjv(draft: unknown, isLinear: boolean): Ajv {
  const Validator = validatorFor(typeof draft === "string" ? draft : "");
  const ajv = new Validator({
    strictTypes: false,
    strictTuples: false,
    strictNumbers: false,
    ownProperties: true,
    validateSchema: false,
    logger: false,
    code: isLinear ? { regExp: Object.assign((pattern: string) => linearRegex(pattern), { code: "linearRegex" }) } : {},
  });
  ajvFormats().default(ajv);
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
