import { type FileMetaData, parquetSchema, type SchemaTree } from "hyparquet";
import { LIMITS } from "../../lib/limits.js";
import { foldName } from "../drift.js";
import { nestedTooDeep, tooManyColumns } from "../read-context.js";
import { annotatedLeaf } from "./annotated-values.js";
import type { Annotation, Annotations } from "./annotations.js";
import { InvalidValue, type Leaf, leafOf } from "./values.js";

type Write = (value: unknown) => string;
type Struct = Record<string, unknown>;

export interface ParquetColumn {
  name: string;
  /** The column's numbered name in `plainSchema`. */
  id: string;
  type: string;
  write: Write;
  /** Set for a column with no nesting. */
  leaf?: Leaf;
  node: SchemaTree;
  /** Whether an annotation changes how any of its values is written. */
  isAnnotated: boolean;
}

type Schema = FileMetaData["schema"];

/**
 * The schema with no annotations and with numbered names. hyparquet then gives physical values and plain nesting,
 * and cannot round a decimal, cut a timestamp or lose a key such as `__proto__`.
 */
export function plainSchema(schema: Schema): Schema {
  return schema.map(({ converted_type, logical_type, ...element }, index) => ({
    ...element,
    name: `c${index}`,
    // hyparquet's own reading of INT96 loses the day of some values.
    ...(element.type === "INT96" && { type: "FIXED_LEN_BYTE_ARRAY" as const, type_length: 12 }),
  }));
}

/** The plain path of each column chunk in a row group. */
export function leafPathsOf(schema: Schema): string[][] {
  const under = (node: SchemaTree): string[][] =>
    node.children.flatMap((child) => (child.children.length > 0 ? under(child) : [child.path]));
  return under(parquetSchema({ schema: plainSchema(schema) }));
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

  const field = (node: SchemaTree): Write => {
    const write = single(node);
    if (node.element.repetition_type === "REPEATED") return listOf(write);
    return (value) => (value === null || value === undefined ? "null" : write(value));
  };
  const within = (child: SchemaTree, write: Write): Write => {
    const id = idOf(child);
    return (value) => write((value as Struct)[id]);
  };

  function single(node: SchemaTree): Write {
    if (node.path.length > LIMITS.nesting) throw nestedTooDeep("in its schema");
    if (node.children.length === 0) return leaf(node).write as Write;
    const [repeated] = node.children;
    const group =
      node.children.length === 1 && repeated!.element.repetition_type === "REPEATED" ? groupType(node) : "struct";
    const [first, second] = repeated!.children;
    if (group === "map" && first && second)
      return within(repeated!, mapOf(within(first, field(first)), within(second, field(second))));
    if (group !== "struct") {
      // Older writers have no wrapper around a list's element.
      const isWrapper =
        first &&
        !second &&
        first.element.repetition_type !== "REPEATED" &&
        !/^array$|_tuple$/.test(repeated!.element.name);
      return within(repeated!, listOf(isWrapper ? within(first, field(first)) : single(repeated!)));
    }
    const members = node.children.map((child) => ({
      key: JSON.stringify(child.element.name),
      write: within(child, field(child)),
    }));
    const annotation = annotationOf(node);
    if (annotation?.kind === "interval") {
      members.push({ key: '"closed"', write: () => JSON.stringify(annotation.closed) });
      annotated.add(node.path[0]!);
    }
    return (value) => `{${members.map(({ key, write }) => `${key}:${write(value)}`).join(",")}}`;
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
    write: field(node),
    leaf: node.element.repetition_type === "REPEATED" || node.children.length > 0 ? undefined : leaf(node),
    node,
    isAnnotated: annotated.has(node.element.name),
  }));
}

export function groupType({ element }: SchemaTree): string {
  const annotation = element.logical_type?.type ?? element.converted_type ?? "";
  return annotation === "LIST" ? "list" : annotation.startsWith("MAP") ? "map" : "struct";
}

function listOf(item: Write): Write {
  return (items) => `[${(items as unknown[]).map(item).join(",")}]`;
}

function mapOf(key: Write, value: Write): Write {
  return (entries) => {
    const members = new Map<string, string>();
    for (const entry of entries as unknown[]) {
      const json = key(entry);
      const name = json.startsWith('"') ? json : JSON.stringify(json);
      if (members.has(name)) throw new InvalidValue(`a map has the key ${name} twice`);
      members.set(name, `${name}:${value(entry)}`);
    }
    return `{${[...members.values()].join(",")}}`;
  };
}
