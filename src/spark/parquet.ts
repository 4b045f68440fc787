import type { SchemaTree } from "hyparquet";
import { planParquet as planColumns } from "../formats/parquet/footer.js";
import { groupType } from "../formats/parquet/schema.js";
import { leafOf } from "../formats/parquet/values.js";
import { quote } from "../lib/words.js";
import { checkOrder, NotForSpark, type SparkJob, type SparkPlan } from "./job.js";
import { identifier, jsonObject, jsonString, quoted, text } from "./sql.js";

/** Marks the error that a query raises for a value that Spark cannot write as the local reader would. */
export const UNFAITHFUL = "VALUE_OUT_OF_RANGE_FOR_HARVESTER";

export async function planParquet(job: SparkJob): Promise<SparkPlan> {
  const { spark, readContext, sourceFile } = job;
  const { metadata, columns: planned } = await planColumns(sourceFile.input, readContext);
  const columns = planned.map(({ name, node, isAnnotated }) => {
    if (node && !isAnnotated) return { name, node };
    throw new NotForSpark(`column ${quote(name)} has a type of Arrow or pandas that Spark does not read`);
  });
  if (readContext.options.columns ?? (readContext.fields && !readContext.fieldsApplied))
    throw new NotForSpark("the config has source.columns or nested fields");
  const keys = new Set(metadata.key_value_metadata?.map(({ key }) => key));
  if (keys.has("org.apache.spark.legacyDateTime") || keys.has("org.apache.spark.legacyINT96"))
    throw new NotForSpark("Spark would move its dates to another calendar");
  if (new Set(columns.map(({ node }) => node.element.name)).size < columns.length)
    throw new NotForSpark("Spark cannot tell its columns apart");
  const writer = new ValueSql(keys.has("org.apache.spark.version"));
  const record = jsonObject(
    columns.map(({ name, node }) => [name, writer.jsonOf(node, identifier(node.element.name))]),
  );

  await spark.view("upload", job.upload("parquet"));
  const partitions = await spark.all<{ partition: number; first: number; last: number; count: number }>(`
    SELECT partition, min(start) AS first, max(start) AS last, count(*) AS count
    FROM (SELECT spark_partition_id() AS partition, input_file_block_start() AS start FROM upload) GROUP BY partition`);
  checkOrder(partitions);
  const records = metadata.row_groups.reduce((sum, { num_rows }) => sum + Number(num_rows), 0);
  if (partitions.reduce((sum, { count }) => sum + count, 0) !== records)
    throw new NotForSpark("Spark does not read all of it under this name");
  const plainBytes = metadata.row_groups.reduce((sum, { total_byte_size }) => sum + Number(total_byte_size), 0);
  return {
    query: `SELECT ${record} AS value FROM upload`,
    records,
    bytesPerRecord:
      plainBytes / Math.max(1, records) + columns.reduce((sum, { name }) => sum + Buffer.byteLength(name) + 12, 2),
    rejects: [],
  };
}

/** SQL that gives a value's JSON as the local reader does, or null. */
class ValueSql {
  private names = 0;

  /** Spark reads INT96 to the microsecond, which is exact only for files that it wrote. */
  constructor(private readonly trustsInt96: boolean) {}

  jsonOf(node: SchemaTree, value: string): string {
    const { element, children } = node;
    const refuse = (what: string): never => {
      throw new NotForSpark(`column ${quote(node.path[0]!)} holds ${what}`);
    };
    if (element.repetition_type === "REPEATED") refuse("lists in an old layout");
    if (children.length === 0)
      return `CASE WHEN ${value} IS NOT NULL THEN ${this.leafOf(node, value) ?? refuse("a type that Spark does not read exactly")} END`;

    const [first, second] = children[0]!.children;
    const item = this.newName();
    const joined = (open: string, items: string, json: string, close: string): string =>
      `concat('${open}', array_join(transform(${items}, ${item} -> ${json}), ',', 'null'), '${close}')`;
    switch (groupType(node)) {
      case "list":
        if (children[0]!.element.name !== "list" || !first || second) refuse("lists in an old layout");
        return joined("[", value, this.jsonOf(first!, item), "]");
      case "map": {
        if (!first || !second || leafOf(first.element, false).type !== "string")
          refuse("a map whose keys are not text");
        const member = `concat(${this.jsonOf(first!, `${item}.key`)}, ':', coalesce(${this.jsonOf(second!, `${item}.value`)}, 'null'))`;
        return this.unless(
          `size(array_distinct(map_keys(${value}))) < size(${value})`,
          joined("{", `map_entries(${value})`, member, "}"),
        );
      }
      default: {
        if (element.logical_type) refuse("a type that Spark does not read exactly");
        const members = children.map((child): [string, string] => [
          child.element.name,
          this.jsonOf(child, `${value}.${identifier(child.element.name)}`),
        ]);
        return `CASE WHEN ${value} IS NOT NULL THEN ${jsonObject(members)} END`;
      }
    }
  }

  private leafOf({ element }: SchemaTree, value: string): string | undefined {
    const { type, form, digits = 9, utc } = leafOf(element, false);
    const dated = (pattern: string, suffix: string): string =>
      this.unless(
        `year(${value}) NOT BETWEEN 1 AND 9999`,
        quoted(`concat(date_format(${value}, ${text(pattern)}), '${suffix}')`),
      );
    const annotation = element.logical_type?.type ?? element.converted_type ?? "";
    if (element.type === "INT96") return this.trustsInt96 ? dated("yyyy-MM-dd'T'HH:mm:ss.SSSSSS", "000") : undefined;
    if (type === "timestamp")
      return digits > 6 ? undefined : dated(`yyyy-MM-dd'T'HH:mm:ss.${"S".repeat(digits)}`, utc ? "Z" : "");
    if (type === "date") return dated("yyyy-MM-dd", "");
    if (form === "text") return this.unless(`NOT is_valid_utf8(${value})`, jsonString(value));
    if (type === "binary") return annotation === "" ? quoted(`base64(${value})`) : undefined;
    if (element.type === "FLOAT" || element.type === "DOUBLE") return this.floatOf(value, element.type);
    const isExact =
      type === "boolean" ||
      (type === "number" && annotation !== "FLOAT16" && annotation !== "NULL" && (element.precision ?? 0) <= 38);
    return isExact ? `CAST(${value} AS STRING)` : undefined;
  }

  /**
   * SQL for the shortest digits that round-trip a float, formatted as in JavaScript. Java's own formatting differs in
   * both digits and layout.
   */
  private floatOf(value: string, type: "FLOAT" | "DOUBLE"): string {
    const magnitude = `CAST(abs(${value}) AS DOUBLE)`;
    const tried = this.newName();
    const scientific = this.newName();
    const digits = this.newName();
    const point = this.newName();
    const candidates = (type === "FLOAT" ? [5, 6, 7, 8] : [14, 15, 16]).map(
      (decimals) => `format_string('%.${decimals}e', ${magnitude})`,
    );
    const shortest = `filter(array(${candidates.join(", ")}), ${tried} -> CAST(CAST(${tried} AS DOUBLE) AS ${type}) = abs(${value}))[0]`;
    const laidOut = `CASE
      WHEN ${point} > 21 OR ${point} <= -6 THEN concat(left(${digits}, 1), if(length(${digits}) > 1, '.', ''), substring(${digits}, 2), if(${point} > 0, 'e+', 'e'), ${point} - 1)
      WHEN ${point} <= 0 THEN concat('0.', repeat('0', -${point}), ${digits})
      WHEN ${point} >= length(${digits}) THEN rpad(${digits}, ${point}, '0')
      ELSE concat(left(${digits}, ${point}), '.', substring(${digits}, ${point} + 1)) END`;
    const bound = (name: string, to: string, body: string): string => `transform(array(${to}), ${name} -> ${body})[0]`;
    const digitsOf = `trim(TRAILING '0' FROM replace(substring_index(${scientific}, 'e', 1), '.'))`;
    const pointOf = `CAST(substring_index(${scientific}, 'e', -1) AS INT) + 1`;
    const unsigned = bound(scientific, shortest, bound(digits, digitsOf, bound(point, pointOf, laidOut)));
    const plain = `CAST(${value} AS STRING)`;
    return `CASE WHEN isnan(${value}) OR abs(${value}) = double('Infinity') THEN ${quoted(plain)}
      WHEN ${value} = 0 THEN replace(${plain}, '.0')
      ELSE ${this.unless(`abs(${value}) < 2.3e-308`, `concat(if(${value} < 0, '-', ''), ${unsigned})`)} END`;
  }

  private unless(fault: string, json: string): string {
    return `CASE WHEN ${fault} THEN raise_error('${UNFAITHFUL}') ELSE ${json} END`;
  }

  private newName(): string {
    return `harvester_${this.names++}`;
  }
}
