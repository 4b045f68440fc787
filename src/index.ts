export { type RunOptions, runPipeline } from "./pipeline/run-pipeline.js";
export { runOnSchedule, type ScheduleOptions } from "./pipeline/schedule.js";
export type { Config, Source } from "./schema/config/config.js";
export type { FeedbackEvent, Progress } from "./schema/stored/events.js";
export { HarvesterError, type Problem } from "./lib/problem.js";
export type { Counts, Notice, Receipt, RunState, StoredFile } from "./schema/stored/receipt.js";
export type { StoredReject } from "./schema/stored/reject.js";
export { readSettings, type Settings } from "./schema/settings/settings.js";
export { ConfigError, type ConfigProblem, validateConfig, type Validation } from "./schema/config/validate.js";
