import { compact, type ObjectSchema, type ValueSchema, valuesOf } from "../../schema/stored/record-schema.js";
import { maskName } from "./masking.js";
import type { ValueSet } from "./value-set.js";

/** An object that has had an erased value as a key has data for keys, and so becomes a map. */
export function withoutErasedKeys(schema: ValueSchema, values: ValueSet): ValueSchema {
  const isErased = (name: string): boolean =>
    maskName(name, values) !== name || values.spansIn(name, 1).some(({ start, end }) => end - start === name.length);

  function objectWithout(object: ObjectSchema): ObjectSchema {
    if (!object.fields || object.fields.some(({ name }) => isErased(name)))
      return { values: withoutErasedKeys(valuesOf(object), values) };
    return { fields: object.fields.map((field) => ({ ...field, schema: withoutErasedKeys(field.schema, values) })) };
  }

  const { array, object } = schema;
  return compact({
    ...schema,
    array: array && { items: withoutErasedKeys(array.items, values) },
    object: object && objectWithout(object),
  });
}
