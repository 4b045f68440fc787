import { answersSetBy } from "../formats/csv/locale-inference.js";
import { storedProofs } from "../formats/csv/proofs.js";
import { foldName } from "../formats/drift.js";
import { digest } from "../lib/digest.js";
import { pathKeys } from "../lib/path.js";
import { type CsvOptions, isReadAsCsv, type ReadOptions } from "../schema/sources/read-options.js";
import type { InferredColumn, InferredSchema, Proof } from "../schema/stored/inferred-schema.js";
import type { StoredInference } from "../schema/stored/log.js";

// A config edit discards only the parts of the inferred schema that it affects. docs/csv.md tabulates the rules.

/** The settings that decide which row is the header, and how it is split. */
const BEAR_ON_NAMES = ["delimiter", "widths", "quote", "header", "header_rows", "skip_rows", "comment"] as const;
/** The settings that decide which cells are a column's values. */
const BEAR_ON_TYPES = ["escape", "skip_footer", "one_table", "null_values", "thousands"] as const;

/** The part of the stored inferred schema that is still valid under the read options `now`. */
export function inferenceUnder(
  now: ReadOptions,
  { settings, options, learned: stored }: StoredInference,
): InferredSchema {
  const hasCsvSchema = isReadAsCsv(now.format) && (stored.columns ?? stored.proofs) !== undefined;
  const inferred = hasCsvSchema ? { ...stored, proofs: proofsUnder(now, stored) } : stored;
  if (settings === digest(now)) return inferred;
  const before = options ?? settingsWithDigest(settings, now);
  if (before?.format !== now.format) {
    const { encoding, partitions, proofs } = inferred;
    // An unknown edit may have removed a setting that stored files were read under.
    return { encoding, partitions, proofs: before ? undefined : proofs };
  }
  const edit = new Edit(before, now, inferred);
  const kept = { ...inferred };
  if (edit.bearsOnElements()) kept.elements = undefined;
  if (!inferred.columns && !inferred.proofs) return kept;

  if (edit.bearsOnNames()) return { ...kept, columns: undefined, header: undefined, delimiter: undefined };
  return { ...kept, columns: inferred.columns?.map((column) => edit.whatHoldsOf(column)) };
}

/** The stored proofs that still hold. A proof is dropped only if a setting contradicts it. */
function proofsUnder(now: ReadOptions, inferred: InferredSchema): Proof[] {
  const set = answersSetBy(now.csv);
  return storedProofs(inferred).filter(({ key, value }) => !set[key] || !value || set[key] === value);
}

/**
 * Recovers the earlier read options when an older log stores only their digest. This works only if the edit added
 * exactly one key.
 */
function settingsWithDigest(wanted: string, now: ReadOptions): ReadOptions | undefined {
  const candidates: ReadOptions[] = [
    ...Object.keys(now).map((key) => ({ ...now, [key]: undefined })),
    ...Object.keys(now.csv ?? {}).map((key) => ({ ...now, csv: { ...now.csv, [key]: undefined } })),
  ];
  return candidates.find((candidate) => digest(candidate) === wanted);
}

class Edit {
  /** The folded names of the columns whose pin has changed. */
  private readonly repinned: Set<string>;

  constructor(
    private readonly before: ReadOptions,
    private readonly now: ReadOptions,
    private readonly inferred: InferredSchema,
  ) {
    const paths = Object.keys({ ...before.columns, ...now.columns });
    const changed = paths.filter((path) => differ(before.columns?.[path], now.columns?.[path]));
    this.repinned = new Set(changed.flatMap((path) => [path, pathKeys(path)[0] ?? path]).map(foldName));
  }

  /**
   * Whether to discard the inferred XML element shapes. Paths declared in `xml.arrays` or `xml.objects` are stored with
   * the inferred ones, and would otherwise outlive their setting. An empty list explicitly asks for a reset.
   */
  bearsOnElements(): boolean {
    const { before, now } = this;
    const isWithdrawn = (list: "arrays" | "objects"): boolean =>
      (before.xml?.[list] ?? []).some((path) => !now.xml?.[list]?.includes(path));
    const isEmptied = (list: "arrays" | "objects"): boolean =>
      now.xml?.[list]?.length === 0 && before.xml?.[list]?.length !== 0;
    const lists = ["arrays", "objects"] as const;
    return before.records_path !== now.records_path || lists.some(isWithdrawn) || lists.some(isEmptied);
  }

  bearsOnNames(): boolean {
    const { before, now, inferred } = this;
    if (differ(before.excel?.sheet, now.excel?.sheet)) return true;
    // Setting an option to the value that was already detected is not a change.
    const found: CsvOptions = { delimiter: inferred.delimiter, header: inferred.header };
    if (BEAR_ON_NAMES.some((key) => this.changes(key) && differ(before.csv?.[key] ?? found[key], now.csv?.[key])))
      return true;
    const foundEncoding = before.encoding ?? inferred.encoding ?? "utf-8";
    const isOtherEncoding = before.encoding !== now.encoding && now.encoding?.toLowerCase() !== foundEncoding;
    return isOtherEncoding && (inferred.columns ?? []).some(({ name }) => /\P{ASCII}/u.test(name));
  }

  private bearsOn(key: "decimal" | "date_order"): boolean {
    return this.changes(key) || (key === "decimal" && this.changes("thousands"));
  }

  whatHoldsOf(column: InferredColumn): InferredColumn {
    const kept = { ...column };
    if (this.bearsOn("decimal")) kept.decimal = undefined;
    if (this.bearsOn("date_order")) kept.date_order = undefined;
    // Values that the old decimal mark or date order ruled out made the column `mixed`, and may parse now.
    const straysMayFit = column.mixed && (this.bearsOn("decimal") || this.bearsOn("date_order"));
    const isRetyped = this.repinned.has(foldName(column.name)) || BEAR_ON_TYPES.some((key) => this.changes(key));
    return straysMayFit || isRetyped ? { ...kept, type: undefined, mixed: undefined } : kept;
  }

  private changes(key: keyof CsvOptions): boolean {
    return differ(this.before.csv?.[key], this.now.csv?.[key]);
  }
}

function differ(a: unknown, b: unknown): boolean {
  return digest([a]) !== digest([b]);
}
