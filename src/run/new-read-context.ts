import { DEFAULT_TUNING, type Notify, type ReadContext } from "../formats/read-context.js";
import {
  type Config,
  explodePathsOf,
  httpCallOf,
  needsWholeRecords,
  readOptionsOf,
  readsMessages,
} from "../schema/config/config.js";
import { computedPinsOf, outputPinsOf } from "../schema/config/output-pins.js";
import { splitsRecords } from "../schema/config/partition-by.js";
import { isReadAsCsv } from "../schema/sources/read-options.js";
import type { InferredSchema } from "../schema/stored/inferred-schema.js";
import type { StoredInference } from "../schema/stored/log.js";
import type { Notice } from "../schema/stored/receipt.js";
import type { PipelineState } from "../storage/log/pipeline-state.js";
import { readingFingerprint } from "./fingerprint.js";
import { inferenceUnder } from "./inference.js";

const MAX_NOTICES_A_FILE = 200;

/** The pipeline's stored inferred schema, without the parts that a config edit has invalidated. */
export function inferredUnder(config: Config, { inference }: PipelineState): InferredSchema {
  return inference ? inferenceUnder(readOptionsOf(config), inference) : {};
}

/** The inferred schema as a commit stores it for later runs, with the read options it was inferred under. */
export function storedInferenceOf(config: Config, inferred: InferredSchema): StoredInference {
  return { settings: readingFingerprint(config), options: readOptionsOf(config), learned: inferred };
}

export function newReadContext(
  config: Config,
  source: string,
  inferred: InferredSchema,
  onNotice: (notice: Notice, given: Parameters<Notify>) => void,
  how: Partial<Pick<ReadContext, "tuning" | "mayStartOver" | "bookmark" | "assumedBefore" | "range">> = {},
): ReadContext {
  // Notices are deduplicated, since each page of an API reply would repeat them.
  const told = new Set<string>();
  const notify = (code: string, message: string): void => {
    if (told.has(message) || told.size >= MAX_NOTICES_A_FILE) return;
    const isLast = told.add(message).size === MAX_NOTICES_A_FILE;
    const shown = isLast ? { code: "MORE_NOTICES", message: "Further notices are left out." } : { code, message };
    onNotice({ ...shown, message: `${source}: ${shown.message}`, source }, [code, message]);
  };
  const options = readOptionsOf(config);
  const isWhole = needsWholeRecords(config);
  const readsReplies = httpCallOf(config) !== undefined;
  // The CSV file reader applies `fields` and `source.columns` itself. For all other data, steps apply them, and may
  // reject records.
  const isCsvFile = isReadAsCsv(options.format) && !readsReplies;
  const hasColumnSteps = !isCsvFile && (config.fields !== undefined || options.columns !== undefined);
  const outputRejects =
    outputPinsOf(config).length > 0 || Boolean(config.output?.lineage) || splitsRecords(config.output?.partition_by);
  const keepsOrigins = isWhole || Boolean(config.contract) || hasColumnSteps || outputRejects;
  return {
    options,
    fileName: readsReplies || readsMessages(config) ? undefined : source,
    fields: isWhole ? undefined : config.fields,
    computedPins: computedPinsOf(config),
    inferred,
    notify,
    keepsOrigins,
    measuresValues: config.output?.format === "parquet",
    decoded: 0,
    addedByExplode: 0,
    explodes: explodePathsOf(config),
    tuning: DEFAULT_TUNING,
    mayStartOver: false,
    ...how,
  };
}
