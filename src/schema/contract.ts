import { Ajv, type ErrorObject } from "ajv";
import { Ajv2019 } from "ajv/dist/2019.js";
import { Ajv2020 } from "ajv/dist/2020.js";
import ajvFormats from "ajv-formats";
import { linearRegex } from "./linear-regex.js";

/** Says how a record breaks the contract, or returns undefined if it meets it. */
type ContractCheck = (record: unknown) => string | undefined;

/** Throws if `contract` is not a usable JSON Schema. With `isLinear`, no pattern can hold up the process. */
export function compileContract(
  { $schema: draft, ...schema }: Record<string, unknown>,
  { isLinear = false } = {},
): ContractCheck {
  const named = typeof draft === "string" ? draft : "";
  const Validator = /draft-0[467]/.test(named) ? Ajv : named.includes("2019-09") ? Ajv2019 : Ajv2020;
  const ajv = new Validator({
    strictTypes: false,
    strictTuples: false,
    strictNumbers: false,
    ownProperties: true,
    logger: false,
    code: isLinear ? { regExp: Object.assign((pattern: string) => linearRegex(pattern), { code: "linearRegex" }) } : {},
  });
  ajvFormats.default(ajv);
  ajv.removeKeyword("multipleOf").addKeyword({
    keyword: "multipleOf",
    type: "number",
    schemaType: "number",
    errors: false,
    error: { message: ({ schema: step }) => `must be a multiple of ${String(step)}` },
    validate: (step: number, value: number) => isMultiple(value, step),
  });
  if (schema.$async) throw new Error("$async is not supported");
  const validate = ajv.compile(schema);
  return (record) => (validate(record) ? undefined : validate.errors?.map(describe).join("; "));
}

/** In decimal, because binary division finds that 19.99 is no multiple of 0.01. */
function isMultiple(value: number, step: number): boolean {
  if (!Number.isFinite(value)) return false;
  const [a, b] = [decimalOf(value), decimalOf(step)];
  const common = Math.min(a.exponent, b.exponent);
  return (a.digits * 10n ** BigInt(a.exponent - common)) % (b.digits * 10n ** BigInt(b.exponent - common)) === 0n;
}

function decimalOf(value: number): { digits: bigint; exponent: number } {
  const [mantissa = "", exponent] = value.toExponential().split("e");
  const [whole = "", fraction = ""] = mantissa.split(".");
  return { digits: BigInt(whole + fraction), exponent: Number(exponent) - fraction.length };
}

function describe({ instancePath, message, params }: ErrorObject): string {
  const extra: unknown = params.additionalProperty ?? params.unevaluatedProperty ?? params.allowedValues;
  const where = instancePath.slice(1).replaceAll("/", ".") || "the record";
  return `${where} ${message}${extra === undefined ? "" : ` (${JSON.stringify(extra)})`}`;
}
