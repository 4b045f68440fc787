export { type RunOptions, runPipeline } from "./run/run-pipeline.js";
export { runOnSchedule, type ScheduleOptions } from "./run/schedule.js";
export type { Config, Source } from "./schema/config.js";
export type { FeedbackEvent, Progress } from "./schema/events.js";
export { HarvesterError, type Problem } from "./schema/problem.js";
export type { Counts, Notice, Receipt, RunState, StoredFile } from "./schema/receipt.js";
export type { StoredReject } from "./schema/reject.js";
export { readSettings, type Settings } from "./schema/settings.js";
export { ConfigError, type ConfigProblem, validateConfig, type Validation } from "./schema/validate.js";
