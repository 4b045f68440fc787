import type { Reading } from "../formats/reading.js";
import { type Config, readOptionsOf } from "../schema/config.js";
import type { Learned } from "../schema/learned.js";
import type { Notice } from "../schema/receipt.js";
import type { PipelineState } from "../storage/pipeline-state.js";
import { readingFingerprint } from "./fingerprint.js";

const MAX_NOTICES_A_FILE = 200;

/** What the pipeline has learned, if it was under the same reading settings. */
export function learnedUnder(config: Config, { lessons }: PipelineState): Learned {
  return lessons?.settings === readingFingerprint(config) ? lessons.learned : {};
}

export function newReading(
  config: Config,
  source: string,
  learned: Learned,
  onNotice: (notice: Notice) => void,
): Reading {
  let count = 0;
  const notify = (code: string, message: string): void => {
    if (++count < MAX_NOTICES_A_FILE) onNotice({ code, message: `${source}: ${message}`, source });
    if (count === MAX_NOTICES_A_FILE)
      onNotice({ code: "MORE_NOTICES", message: `${source}: Further notices are left out.`, source });
  };
  return { options: readOptionsOf(config), fields: config.fields, learned, notify };
}
