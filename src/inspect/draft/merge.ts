import type { ColumnOptions, CsvOptions } from "../../schema/sources/read-options.js";
import type { FileDraft } from "../draft-config.js";
import type { Doubt } from "./doubt.js";
import { SHEET_KEY } from "./sheet.js";
import { CONVENTIONS, disagreement } from "./table.js";

type Source = FileDraft["config"]["source"];

/** One source for files of one format: the first file's, with only what no other file contradicts or leaves in doubt. */
export function mergeDrafts(drafts: FileDraft[]): { source: Source; doubts: Doubt[] } {
  const sources = drafts.map(({ config }) => config.source);
  const source = { ...sources[0]! };
  const doubts = drafts.flatMap((draft) => draft.doubts);
  if (drafts.length === 1) return { source, doubts };

  if (doubts.some(({ key }) => key === SHEET_KEY)) {
    // Monthly workbooks often have their table in the same place, under a new name.
    const sheet = agreed(drafts.map(({ sheet }) => sheet?.name)) ?? agreed(drafts.map(({ sheet }) => sheet?.number));
    source.excel = sheet === undefined ? undefined : { sheet };
    const reason = `No sheet has the same name or place in every workbook. Until one is set, a run fails those that have several.`;
    if (sheet === undefined) doubts.unshift({ key: SHEET_KEY, reason, alternatives: [] });
  }

  const paths = new Set(sources.map(({ records_path }) => records_path));
  if (paths.size > 1) {
    const reason = "The files have their records in different places. With no records_path, each is read whole.";
    doubts.unshift({ key: "source.records_path", reason, alternatives: [...paths].filter(Boolean) });
    source.records_path = undefined;
  }

  let csv: CsvOptions | undefined;
  for (const convention of CONVENTIONS) {
    const answers = new Set(sources.flatMap((one) => one.csv?.[convention] ?? []));
    if (answers.size > 1) doubts.unshift(disagreement(convention, "The files"));
    const isDoubted = doubts.some(({ key }) => key === `source.csv.${convention}`);
    if (answers.size === 1 && !isDoubted) csv = { ...csv, [convention]: [...answers][0] };
  }
  return { source: { ...source, csv, columns: mergePins(sources) }, doubts };
}

function mergePins(sources: Source[]): Source["columns"] {
  const pins = new Map<string, ColumnOptions[]>();
  for (const [name, pin] of sources.flatMap(({ columns = {} }) => Object.entries(columns)))
    pins.set(name, [...(pins.get(name) ?? []), pin]);
  const columns = [...pins].map(([name, all]): [string, ColumnOptions] => {
    const type = agreed(all.map((pin) => pin.type));
    return [name, all.find((pin) => type !== undefined && pin.type === type) ?? {}];
  });
  return columns.length > 0 ? Object.fromEntries(columns) : undefined;
}

export function agreed<T>(answers: (T | undefined)[]): T | undefined {
  const given = new Set(answers.filter((answer) => answer !== undefined));
  return given.size === 1 ? [...given][0] : undefined;
}
