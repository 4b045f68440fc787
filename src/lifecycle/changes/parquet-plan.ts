import { plural } from "../../lib/words.js";
import { digestOfTypes } from "../../outputs/parquet/column-types.js";
import { folderTypesOf } from "../../outputs/parquet/folder-types.js";
import { type Config, outputOf } from "../../schema/config/config.js";
import { widenAll } from "../../schema/stored/record-schema.js";
import type { CommitLog } from "../../storage/log/commit-log.js";
import { streamFilesOf } from "../../storage/log/stored-files.js";

/** What an edit of the output's format, or of a pin, does to a stream's folder. Source files are converted again instead. */
export async function parquetEffects(config: Config, log: CommitLog): Promise<string[]> {
  const { parquet, schema } = log.state.facts;
  const isParquet = outputOf(config).format === "parquet";
  if (!(isParquet || parquet) || config.output?.mode === "replace") return [];
  const files = await streamFilesOf(log);
  const ofParquet = files.filter(({ content }) => content === "parquet").length;
  const others = isParquet ? files.length - ofParquet : ofParquet;
  const effects: string[] = [];
  if (others > 0) {
    const mixed = `The folder keeps ${plural(others, isParquet ? "JSON file" : "Parquet file")} beside the new ones`;
    effects.push(
      `${mixed}, so pyarrow and Spark cannot read it whole until \`harvester rebuild\`. \`harvester cat\` reads both.`,
    );
  }
  if (!isParquet || ofParquet === 0) return effects;

  const { types, notes } = folderTypesOf(widenAll([parquet?.ahead, schema?.schema]), config);
  if (digestOfTypes(types) !== parquet?.types) {
    const rewritten = `${plural(ofParquet, "Parquet file")} under the new column types`;
    effects.push(
      `With its first records, a run rewrites ${rewritten}. A column that is now a double keeps only a double's digits.`,
    );
  }
  for (const { path, kind, reason } of notes) if (kind === "unpinned") effects.push(`The column ${path} ${reason}.`);
  return effects;
}
