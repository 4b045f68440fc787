import { type SchemaOptions, type TObject, type TProperties, type TUnsafe, Type } from "@sinclair/typebox";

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
