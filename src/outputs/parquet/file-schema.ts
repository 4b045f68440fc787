import type { SchemaElement } from "hyparquet";
import type { ColumnType, Field } from "./column-types.js";

/** A column that has a chunk in each row group. */
export interface Leaf {
  path: string[];
  element: SchemaElement;
  type: ColumnType["type"];
}

type Physical = Omit<SchemaElement, "name">;

/** JSON text is a plain string too, since Spark, pandas and DuckDB each treat Parquet's JSON type in their own way. */
const TEXT: Physical = { type: "BYTE_ARRAY", converted_type: "UTF8", logical_type: { type: "STRING" } };

/** The schema as a footer lists it, and its leaves in order. */
export function fileSchemaOf(fields: Field[]): { elements: SchemaElement[]; leaves: Leaf[] } {
  const elements: SchemaElement[] = [{ name: "record", num_children: fields.length }];
  const leaves: Leaf[] = [];

  function add(path: string[], type: ColumnType, repetition: "OPTIONAL" | "REQUIRED" = "OPTIONAL"): void {
    const element: SchemaElement = { name: path.at(-1)!, repetition_type: repetition, ...physicalOf(type) };
    elements.push(element);
    if (type.type === "struct") {
      addFields(path, type.fields);
    } else if (type.type === "list") {
      elements.push({ name: "list", repetition_type: "REPEATED", num_children: 1 });
      add([...path, "list", "element"], type.element);
    } else if (type.type === "map") {
      elements.push({ name: "key_value", repetition_type: "REPEATED", num_children: 2 });
      add([...path, "key_value", "key"], { type: "string" }, "REQUIRED");
      add([...path, "key_value", "value"], type.value);
    } else {
      leaves.push({ path, element, type: type.type });
    }
  }
  function addFields(path: string[], members: Field[]): void {
    for (const { name, storedAs, type } of members) add([...path, storedAs ?? name], type);
  }

  addFields([], fields);
  return { elements, leaves };
}

function physicalOf(type: ColumnType): Physical {
  switch (type.type) {
    case "boolean":
      return { type: "BOOLEAN" };
    case "int64":
      return { type: "INT64" };
    case "double":
      return { type: "DOUBLE" };
    case "string":
    case "json":
    case "mixed":
      return TEXT;
    case "date":
      return { type: "INT32", converted_type: "DATE", logical_type: { type: "DATE" } };
    case "timestamp":
      return {
        type: "INT64",
        // The older annotation always means UTC.
        converted_type: type.utc ? "TIMESTAMP_MICROS" : undefined,
        logical_type: { type: "TIMESTAMP", isAdjustedToUTC: type.utc, unit: "MICROS" },
      };
    case "decimal": {
      const { precision, scale } = type;
      const logical_type = { type: "DECIMAL", precision, scale } as const;
      return {
        type: "FIXED_LEN_BYTE_ARRAY",
        type_length: 16,
        converted_type: "DECIMAL",
        precision,
        scale,
        logical_type,
      };
    }
    case "list":
      return { converted_type: "LIST", logical_type: { type: "LIST" }, num_children: 1 };
    case "map":
      return { converted_type: "MAP", logical_type: { type: "MAP" }, num_children: 1 };
    case "struct":
      return { num_children: type.fields.length };
  }
}
