import {
  type SchemaOptions,
  type Static,
  type TObject,
  type TProperties,
  type TString,
  type TUnsafe,
  Type,
} from "@sinclair/typebox";
import { DURATION, MOMENT, SIZE } from "../../lib/units.js";

export type Scalar = string | number | boolean;
export const SCALAR = ["string", "number", "boolean"];

export function oneOf<const T extends readonly string[]>(values: T, options: SchemaOptions): TUnsafe<T[number]> {
  return Type.Unsafe<T[number]>({ type: "string", enum: values, ...options });
}

/** An object that refuses unknown keys. */
export function section<T extends TProperties>(properties: T, options: SchemaOptions = {}): TObject<T> {
  return Type.Object(properties, { additionalProperties: false, ...options });
}

export function textOrList(options: SchemaOptions): TUnsafe<string | string[]> {
  const text = { type: "string", minLength: 1 };
  return Type.Unsafe({ ...text, type: ["string", "array"], items: text, minItems: 1, ...options });
}

export function asList(value: string | string[] | undefined): string[] {
  return typeof value === "string" ? [value] : (value ?? []);
}

export function text(description: string, ...examples: string[]): TString {
  return Type.String({ minLength: 1, description, ...(examples.length > 0 && { examples }) });
}

export function duration(description: string, fallback?: string): TString {
  return Type.String({ pattern: DURATION.source, description, default: fallback, examples: ["30s", "10m"] });
}

export function size(description: string, fallback: string): TString {
  return Type.String({ pattern: SIZE.source, description, default: fallback, examples: ["64MB", "1GiB"] });
}

export function moment(description: string): TString {
  return Type.String({ pattern: MOMENT.source, description, examples: ["2027-01-31T18:00:00Z", "2027-01-31"] });
}

/** One of several sections, told apart by `type`. Errors then cover only the one that is named. */
export function byType<T extends TObject[]>(branches: T, options: SchemaOptions): TUnsafe<Static<T[number]>> {
  const discriminator = { propertyName: "type" };
  return Type.Unsafe({ type: "object", required: ["type"], discriminator, oneOf: branches, ...options });
}
