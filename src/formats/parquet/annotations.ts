import { createRequire } from "node:module";
import type * as Flechette from "@uwdata/flechette";
import { type FileMetaData, parquetSchema, type SchemaElement, type SchemaTree } from "hyparquet";
import type { Notify } from "../read-context.js";

/** What a value means beyond its Parquet type. Plain data, so that it can cross to a thread. */
export type Annotation =
  /** `digits` are the decimals of a second. */
  | { kind: "duration"; digits: number }
  | { kind: "period"; frequency: string }
  | { kind: "zone"; zone: string }
  /** On the struct of `left` and `right`. */
  | { kind: "interval"; closed: string }
  | { kind: "uuid" | "json" | "boolean" };

/** By the index of the element in the file's schema. */
export type Annotations = Partial<Record<number, Annotation>>;

/** An index of evenly spaced integers, of which pandas stores only the ends. */
export interface RangeIndex {
  name: string;
  start: bigint;
  step: bigint;
}

interface PandasMetadata {
  index_columns?: (string | { kind: string; name: unknown; start: string; stop: string; step: string })[];
  columns?: { name: unknown; field_name?: string; numpy_type?: string; metadata?: { timezone?: unknown } | null }[];
}

type Field = Flechette.Field;
type Annotate = (node: SchemaTree, annotation: Annotation) => void;

/**
 * Arrow's type ids, copied here because the library that defines them is loaded only for files with an Arrow schema.
 */
const ARROW = { timestamp: 10, duration: 18, dictionary: -1 } as const;
const EXTENSIONS: Partial<Record<string, Annotation>> = {
  "arrow.uuid": { kind: "uuid" },
  "arrow.json": { kind: "json" },
  "arrow.bool8": { kind: "boolean" },
};
const NUMPY_DIGITS: Partial<Record<string, number>> = { s: 0, ms: 3, us: 6, ns: 9 };

/** Reads the keys `pandas` and `ARROW:schema` of a footer. Where both describe a column, Arrow takes precedence. */
export function readAnnotations(
  metadata: FileMetaData,
  notify: Notify,
): { annotations: Annotations; rangeIndex?: RangeIndex } {
  const annotations: Annotations = {};
  const indexes = new Map<SchemaElement, number>(metadata.schema.map((element, index) => [element, index]));
  const annotate: Annotate = (node, annotation) => (annotations[indexes.get(node.element)!] = annotation);
  const columns = parquetSchema(metadata).children;
  let rangeIndex: RangeIndex | undefined;

  function readKey(key: string, read: (value: string) => void): void {
    const value = metadata.key_value_metadata?.find((entry) => entry.key === key)?.value;
    try {
      if (value) read(value);
    } catch {
      notify("PARQUET_METADATA", `Its footer's ${key} cannot be read, so a duration or period may be a plain integer.`);
    }
  }

  readKey("pandas", (json) => {
    // The ends of a range may have more digits than a double.
    const pandas = JSON.parse(json.replace(/("(?:start|stop|step)": ?)(-?\d+)(?=[,}])/g, '$1"$2"')) as PandasMetadata;
    annotateFromPandas(pandas, columns, annotate);
    rangeIndex = rangeIndexOf(pandas, metadata, notify);
  });
  readKey("ARROW:schema", (base64) => {
    // `import` takes four times as long to load this CommonJS bundle.
    const { tableFromIPC } = createRequire(import.meta.url)("@uwdata/flechette") as typeof Flechette;
    const { fields } = tableFromIPC(new Uint8Array(Buffer.from(base64, "base64"))).schema;
    if (fields.length === 0) throw new Error("it holds no schema");
    const byName = new Map(fields.map((field) => [field.name, field]));
    for (const [index, column] of columns.entries()) {
      // Names may repeat, and a program that rewrote the file may have moved its columns.
      const field = fields[index]?.name === column.element.name ? fields[index] : byName.get(column.element.name);
      if (field) annotateFromArrow(field, column, annotate);
    }
  });
  return { annotations, rangeIndex };
}

function annotateFromPandas(pandas: PandasMetadata, columns: SchemaTree[], annotate: Annotate): void {
  const byName = new Map(columns.map((column) => [column.element.name, column]));
  for (const { name, field_name, numpy_type = "", metadata } of pandas.columns ?? []) {
    const column = byName.get(field_name ?? String(name));
    if (!column) continue;
    const [, type, parameter = ""] = /^(\w+)\[(.*)\]$/.exec(numpy_type) ?? [];
    const digits = NUMPY_DIGITS[parameter];
    const closed = /, (left|right|both|neither)$/.exec(parameter)?.[1];
    if (type === "timedelta64" && digits !== undefined) annotate(column, { kind: "duration", digits });
    if (type === "period") annotate(column, { kind: "period", frequency: parameter });
    if (type === "interval" && closed) annotate(column, { kind: "interval", closed });
    if (typeof metadata?.timezone === "string") annotate(column, { kind: "zone", zone: metadata.timezone });
  }
}

/** The pandas range index, if it has a name. An unnamed index only numbers the rows, and is left out. */
function rangeIndexOf(pandas: PandasMetadata, metadata: FileMetaData, notify: Notify): RangeIndex | undefined {
  const [range] = pandas.index_columns ?? [];
  if (typeof range !== "object" || range.kind !== "range") return undefined;
  if (typeof range.name !== "string" && typeof range.name !== "number") return undefined;
  const name = String(range.name);
  const start = BigInt(range.start);
  const step = BigInt(range.step);
  const span = BigInt(range.stop) - start;
  const length = span / step + (span % step === 0n ? 0n : 1n);
  const rows = metadata.row_groups.reduce((sum, group) => sum + BigInt(group.num_rows), 0n);
  if (length === rows) return { name, start, step };
  notify(
    "PARQUET_METADATA",
    `The pandas index ${JSON.stringify(name)} is left out: the file has only its range, which is for other rows. Write it with index=True.`,
  );
  return undefined;
}

/**
 * Matches Arrow and Parquet fields by their leaves: the formats wrap lists and maps differently, but have the same
 * leaves in the same order.
 */
function annotateFromArrow(field: Field, column: SchemaTree, annotate: Annotate): void {
  const arrowLeaves = leavesOf(field, childFieldsOf);
  const parquetLeaves = leavesOf(column, ({ children }) => children);
  if (arrowLeaves.length !== parquetLeaves.length) return;
  for (const [index, { leaf, parent }] of arrowLeaves.entries()) {
    const nodes = parquetLeaves[index]!;
    const own = annotationOf(leaf);
    if (own) annotate(nodes.leaf, own);
    const around = parent && annotationOf(parent);
    if (around?.kind === "interval" && nodes.parent) annotate(nodes.parent, around);
  }
}

function leavesOf<Node>(
  node: Node,
  childrenOf: (node: Node) => Node[],
  parent?: Node,
): { leaf: Node; parent?: Node }[] {
  const children = childrenOf(node);
  return children.length === 0 ? [{ leaf: node, parent }] : children.flatMap((one) => leavesOf(one, childrenOf, node));
}

function valueTypeOf({ type }: Field): Field["type"] {
  return type.typeId === ARROW.dictionary ? type.dictionary : type;
}

function childFieldsOf(field: Field): Field[] {
  const type = valueTypeOf(field);
  return "children" in type ? type.children : [];
}

function annotationOf(field: Field): Annotation | undefined {
  const extension = field.metadata?.get("ARROW:extension:name") ?? "";
  const parameter = (key: string): string =>
    String((JSON.parse(field.metadata.get("ARROW:extension:metadata")!) as Record<string, unknown>)[key]);
  if (extension === "pandas.period") return { kind: "period", frequency: parameter("freq") };
  if (extension === "pandas.interval") return { kind: "interval", closed: parameter("closed") };
  const type = valueTypeOf(field);
  // Arrow counts its units from seconds, in steps of a thousand.
  if (type.typeId === ARROW.duration) return { kind: "duration", digits: 3 * type.unit };
  if (type.typeId === ARROW.timestamp && type.timezone) return { kind: "zone", zone: type.timezone };
  return Object.hasOwn(EXTENSIONS, extension) ? EXTENSIONS[extension] : undefined;
}
