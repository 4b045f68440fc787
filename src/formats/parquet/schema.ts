import { type FileMetaData, parquetSchema, type SchemaTree } from "hyparquet";
import { LIMITS } from "../../lib/limits.js";
import { foldName } from "../drift.js";
import { nestedTooDeep, tooManyColumns } from "../read-context.js";
import { annotatedLeaf } from "./annotated-values.js";
import type { Annotation, Annotations } from "./annotations.js";
import type { MaxLevels } from "./pages.js";
import type { Shape } from "./shape.js";
import { type Leaf, leafOf } from "./values.js";

/** The id of a pandas range index, which is stored only in the footer. */
export const RANGE_INDEX = "index";
const TOP_LEVELS: MaxLevels = { repetition: 0, definition: 0 };

export interface ParquetColumn {
  name: string;
  /** The column's numbered name in `plainSchema`. */
  id: string;
  type: string;
  shape: Shape;
  /** Set for a column with no nesting. */
  leaf?: Leaf;
  node: SchemaTree;
  /** Whether an annotation changes how any of its values is written. */
  isAnnotated: boolean;
}

/** A leaf of the schema, which has a column chunk in each row group. */
export interface StoredColumn {
  /** The numbered names of the leaf, and of the top-level column that it is or belongs to. */
  id: string;
  topId: string;
  /** The place of its chunk in a row group. */
  index: number;
  /** From the schema's root to the leaf, in `plainSchema`. */
  schemaPath: SchemaTree[];
  max: MaxLevels;
  isNested: boolean;
}

type Schema = FileMetaData["schema"];

/**
 * The schema with no annotations and with numbered names. hyparquet then gives physical values, and cannot
 * round a decimal or cut a timestamp.
 */
export function plainSchema(schema: Schema): Schema {
  return schema.map(({ converted_type, logical_type, ...element }, index) => ({
    ...element,
    name: `c${index}`,
    // hyparquet's own reading of INT96 loses the day of some values.
    ...(element.type === "INT96" && { type: "FIXED_LEN_BYTE_ARRAY" as const, type_length: 12 }),
  }));
}

export function storedColumnsOf(schema: Schema): StoredColumn[] {
  const columns: StoredColumn[] = [];
  function addLeaves(above: SchemaTree[], parentLevels: MaxLevels): void {
    for (const node of above.at(-1)!.children) {
      const schemaPath = [...above, node];
      const max = levelsOf(node, parentLevels);
      if (node.children.length > 0) {
        addLeaves(schemaPath, max);
        continue;
      }
      const isNested = node.path.length > 1 || max.repetition > 0;
      columns.push({ id: node.element.name, topId: node.path[0]!, index: columns.length, schemaPath, max, isNested });
    }
  }
  addLeaves([parquetSchema({ schema: plainSchema(schema) })], TOP_LEVELS);
  return columns;
}

function levelsOf({ element }: SchemaTree, parent: MaxLevels): MaxLevels {
  return {
    repetition: parent.repetition + (element.repetition_type === "REPEATED" ? 1 : 0),
    definition: parent.definition + (element.repetition_type === "REQUIRED" ? 0 : 1),
  };
}

/** `textColumns` are the folded names of those whose binary values are text. */
export function columnsOf(
  metadata: { schema: Schema; annotations: Annotations },
  textColumns: Set<string>,
): ParquetColumn[] {
  if (metadata.schema.length > LIMITS.columns + 1) throw tooManyColumns();
  const indexes = new Map(metadata.schema.map((element, index) => [element, index]));
  const idOf = (node: SchemaTree): string => `c${indexes.get(node.element)!}`;
  const annotationOf = (node: SchemaTree): Annotation | undefined => metadata.annotations[indexes.get(node.element)!];
  /** The names of the top-level columns that annotations have changed. */
  const annotated = new Set<string>();

  const leaf = (node: SchemaTree): Leaf => {
    const plain = leafOf(node.element, textColumns.has(foldName(node.path[0]!)));
    const result = annotatedLeaf(plain, node.element, annotationOf(node));
    if (result !== plain) annotated.add(node.path[0]!);
    return result;
  };

  function field(node: SchemaTree, parentLevels: MaxLevels): Shape {
    const levels = levelsOf(node, parentLevels);
    const value = single(node, levels);
    if (node.element.repetition_type === "REQUIRED") return value;
    if (node.element.repetition_type === "REPEATED") return { kind: "list", levels, item: value };
    return { kind: "nullable", levels, value };
  }

  /** One value of a field, which is not null. */
  function single(node: SchemaTree, levels: MaxLevels): Shape {
    if (node.path.length > LIMITS.nesting) throw nestedTooDeep("in its schema");
    if (node.children.length === 0) return { kind: "leaf", id: idOf(node), leaf: leaf(node), max: levels };
    const [repeated] = node.children;
    const group =
      node.children.length === 1 && repeated!.element.repetition_type === "REPEATED" ? groupType(node) : "struct";
    const [first, second] = repeated!.children;
    const itemLevels = levelsOf(repeated!, levels);
    if (group === "map" && first && second)
      return { kind: "map", levels: itemLevels, key: field(first, itemLevels), value: field(second, itemLevels) };
    if (group !== "struct") {
      // Older writers have no wrapper around a list's element.
      const isWrapper =
        first &&
        !second &&
        first.element.repetition_type !== "REPEATED" &&
        !/^array$|_tuple$/.test(repeated!.element.name);
      const item = isWrapper ? field(first, itemLevels) : single(repeated!, itemLevels);
      return { kind: "list", levels: itemLevels, item };
    }
    const members = node.children.map((child) => ({ name: child.element.name, value: field(child, levels) }));
    const annotation = annotationOf(node);
    if (annotation?.kind === "interval") {
      members.push({ name: "closed", value: { kind: "constant", json: JSON.stringify(annotation.closed) } });
      annotated.add(node.path[0]!);
    }
    return { kind: "struct", members };
  }

  return parquetSchema(metadata).children.map((node) => ({
    name: node.element.name,
    id: idOf(node),
    type:
      node.element.repetition_type === "REPEATED"
        ? "list"
        : node.children.length > 0
          ? groupType(node)
          : leaf(node).type,
    shape: field(node, TOP_LEVELS),
    leaf: node.element.repetition_type === "REPEATED" || node.children.length > 0 ? undefined : leaf(node),
    node,
    isAnnotated: annotated.has(node.element.name),
  }));
}

export function groupType({ element }: SchemaTree): string {
  const annotation = element.logical_type?.type ?? element.converted_type ?? "";
  return annotation === "LIST" ? "list" : annotation.startsWith("MAP") ? "map" : "struct";
}
