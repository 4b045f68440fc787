import type { CsvTable, InferredColumn } from "../../schema/stored/inferred-schema.js";
import { distinctNames, mergeColumns } from "../drift.js";
import type { Notify, ReadContext } from "../read-context.js";
import { reportMissingColumns, reportMissingFields } from "../unmatched.js";
import { DATE, LIKELY_CODE, NUMBER, TWO_WAYS } from "../values/traits.js";
import { decideTypes, type Typing } from "./column-types.js";
import { type Column, type ColumnSet, resolveColumns } from "./columns.js";
import { isTitleLine } from "./empty-report.js";
import type { Findings, OutputColumn, Watch } from "./findings.js";
import { commonTraits, countWhere, mergeProfiles, type Observations } from "./profile.js";
import { Proofs } from "./proofs.js";
import { mergeNotes, reportNotes, type RowNotes } from "./row-notes.js";
import { emptyFindings, surveyCells } from "./row-work.js";
import type { Layout } from "./table-layout.js";

const VALUES_BEHIND_A_NOTICE = 10_000;
const ROWS_BEHIND_A_GUESS = 40;
const silent: Notify = () => undefined;

/** Decides a table's columns from the findings so far. It never changes findings in place. */
export class Table {
  private readonly columns: ColumnSet;

  constructor(
    readonly layout: Layout,
    private readonly readContext: ReadContext,
  ) {
    readContext.fieldsApplied = readContext.fields !== undefined;
    readContext.pinsApplied = true;
    this.columns = resolveColumns(distinctNames(layout.names), layout, readContext);
  }

  noFindings(notes: RowNotes): Findings {
    const { names, width } = this.layout;
    const first = names.findIndex(Boolean);
    const last = names.findLastIndex(Boolean);
    const unused = [...names.keys()].filter((index) => (first < 0 ? index >= width : index < first || index > last));
    return { ...emptyFindings({ columns: this.columns.kept, unused }), notes };
  }

  watch(findings: Findings): Watch {
    const open = this.columns.kept.filter((column) => !isDecided(column, findings.columns[column.index]!));
    return { columns: open.map(({ index, rules }) => ({ index, rules })), unused: findings.unused };
  }

  /** The columns that will be text whatever values follow. */
  textForGood(findings: Findings): Set<number> {
    return new Set(
      this.columns.kept
        .filter((column) => isTextForGood(column, findings.columns[column.index]!))
        .map(({ index }) => index),
    );
  }

  /** `later` counts its lines from `firstLine`. `isNews` says that the types may have changed. */
  merge(earlier: Findings, later: Findings, firstLine: number): { findings: Findings; isNews: boolean } {
    const columns = { ...earlier.columns };
    const unused = earlier.unused.filter((index) => later.unused.includes(index));
    let isNews = unused.length < earlier.unused.length;
    for (const column of this.columns.kept) {
      const before = earlier.columns[column.index]!;
      const now = later.columns[column.index];
      if (!now || isDecided(column, before)) continue;
      const full = mergeProfiles(before.full, now.full, firstLine);
      const short = mergeProfiles(before.short, now.short, firstLine);
      isNews ||= full.length > before.full.length || short.length > before.short.length;
      columns[column.index] = { full, short, nullLike: before.nullLike ?? now.nullLike };
    }
    const notes = mergeNotes(earlier.notes, later.notes, firstLine);
    return { findings: { columns, unused, notes, hasShortRows: earlier.hasShortRows || later.hasShortRows }, isNews };
  }

  output(findings: Findings): OutputColumn[] {
    return this.decide(findings, silent).map(([{ index, key }, { plan }]) => ({ index, key: key!, plan }));
  }

  /** The output that the first rows suggest. It spares the first block a pass that only finds the types. */
  guessOutput(start: Findings): OutputColumn[] | undefined {
    // `fields` may name a column that is empty in these rows, and would fail for want of it.
    if (this.readContext.fields && start.unused.length > 0) return undefined;
    const watch = this.watch(start);
    const seen = emptyFindings(watch);
    for (const cells of this.layout.sample.rows.slice(0, ROWS_BEHIND_A_GUESS))
      surveyCells(cells, cells.length < this.layout.width ? "short" : "full", 0, watch, seen);
    return this.output(this.merge(start, seen, 0).findings);
  }

  /** Reports the notices for the whole table, and stores the table, assumptions and inferred schema in `readContext`. */
  conclude(findings: Findings): void {
    const { layout, readContext } = this;
    reportNotes(findings.notes, readContext.notify);
    const { delimiter } = layout.dialect;
    const typings = new Map(this.decide(findings, readContext.notify));
    const all = used(this.columns.all, findings);
    const columns = Array<InferredColumn | null>(layout.names.length).fill(null);
    for (const column of all) {
      const typing = typings.get(column);
      columns[column.index] = typing ? columnAsRead(typing) : { name: column.name, type: layout.kinds[column.index] };
    }
    readContext.table = { dialect: layout.dialect, columns } satisfies CsvTable;
    readContext.assumptions = [...typings].flatMap(([{ name }, { assumed }]) =>
      assumed ? [{ column: name, delimiter, ...assumed }] : [],
    );

    if (this.mayBeTitleAlone()) return;
    const inferredColumns = all.map((column) => {
      const inferredColumn = typings.get(column)?.inferredColumn ?? { name: column.name };
      return column.predatesText ? { ...inferredColumn, type: undefined, mixed: undefined } : inferredColumn;
    });
    const { inferred } = readContext;
    readContext.inferred = {
      ...inferred,
      columns: mergeColumns(inferredColumns, inferred.columns, readContext.notify),
      header: layout.hasHeader,
      delimiter,
      proofs: new Proofs({ delimiter, ...inferred }).listWith(inferredColumns, delimiter),
    };
  }

  /** With no rows under it, `Open orders`, `Orders,,` or `Open orders, May 2026` is more likely a title than a header. */
  private mayBeTitleAlone(): boolean {
    const { names, sample, dialect, topLines, isEmptyReport } = this.layout;
    if (isEmptyReport) return true;
    if (sample.rows.length > 0 || !sample.isWhole || this.columns.all.some(({ known }) => known)) return false;
    if (names.length === 1) return /\s/.test(names[0]!);
    const line = topLines.at(-1) ?? "";
    const isSentence = line.includes(`${dialect.delimiter} `) && /\d/.test(names.join());
    return isSentence || isTitleLine(line);
  }

  private decide(findings: Findings, notify: Notify): [Column, Typing][] {
    const { columns, layout, readContext } = this;
    const names = used(columns.all, findings).map(({ name }) => name);
    if (!this.mayBeTitleAlone()) {
      if (readContext.fields) reportMissingFields(columns.missingFields, readContext.fields, names, notify);
      reportMissingColumns(columns.missingPins, names, notify, readContext.computedPins);
    }
    const kept = used(columns.kept, findings);
    const evidence = kept.map((column) => {
      const { full, short } = findings.columns[column.index]!;
      return { ...column, profile: full.length > 0 || column.known?.type ? full : short };
    });
    return decideTypes(evidence, readContext.options.csv ?? {}, layout.dialect.delimiter, notify).map((typing, i) => [
      kept[i]!,
      typing,
    ]);
  }
}

/**
 * The column as stored for a retry of the file's rejects. A decimal mark that came only from a setting is dropped where
 * it would count as evidence that `12E345` is a number.
 */
function columnAsRead({ inferredColumn, plan }: Typing): InferredColumn {
  return { ...inferredColumn, decimal: plan.refusesCodes ? undefined : plan.decimal, date_order: plan.date_order };
}

function used(columns: Column[], { unused }: Findings): Column[] {
  const unusedSet = new Set(unused);
  return columns.filter(({ index, known }) => !unusedSet.has(index) || known);
}

/** Whether no further value can change the column's plan, and enough were seen to say if most are typed. */
function isDecided(column: Column, seen: Observations): boolean {
  const { type, format } = column.pin ?? {};
  if (type === "string" || type === "boolean" || format) return true;
  return isTextForGood(column, seen) && countWhere(seen.full, () => true) >= VALUES_BEHIND_A_NOTICE;
}

function isTextForGood({ pin, known }: Column, { full }: Observations): boolean {
  if (pin?.type ?? pin?.format) return pin?.type === "string";
  return known?.type === "string" || commonTraits(full) === 0;
}

export function sameOutput(a: OutputColumn[], b: OutputColumn[]): boolean {
  return JSON.stringify(a) === JSON.stringify(b);
}

/** Whether the rows behind `findings` would come out differently under the new output columns. */
export function changesEarlierRows(findings: Findings, before: OutputColumn[], after: OutputColumn[]): boolean {
  if (findings.hasShortRows || before.length !== after.length) return true;
  return after.some(({ index, plan }, i) => {
    const earlier = before[i]!.plan;
    const { full, nullLike } = findings.columns[index]!;
    if (earlier.type !== plan.type) return full.length > 0 || nullLike;
    if (earlier.refusesCodes !== plan.refusesCodes && full.some(({ traits }) => traits & LIKELY_CODE)) return true;
    const family = earlier.decimal !== plan.decimal ? NUMBER : earlier.date_order !== plan.date_order ? DATE : 0;
    return full.some(({ traits }) => traits & family && (traits & TWO_WAYS || (traits & family) !== family));
  });
}
