/** Each lane has its own concurrency limit, so that no kind of job starves another. */
export type Lane = "short" | "endless" | "sample" | "chore";

interface KindSpec {
  lane: Lane;
  /** Such jobs of one pipeline run one after another, and the commit log holds their receipts. */
  claimsPipeline: boolean;
}

/** To add a kind, list it here. The compiler then asks for its work in `work.ts`. Names are stored, and match `\w+`. */
export const JOB_KINDS = {
  run: { lane: "short", claimsPipeline: true },
  /** The run of a polling or Kafka pipeline. */
  endless: { lane: "endless", claimsPipeline: true },
  retry: { lane: "short", claimsPipeline: true },
  /** Carries out stored deletes and retries. */
  documents: { lane: "short", claimsPipeline: true },
  operation: { lane: "short", claimsPipeline: true },
  /** The operation `pause`. It goes before the pipeline's runs, and waits for no other pipeline's. */
  pause: { lane: "chore", claimsPipeline: true },
  /** Reports what an operation that came without `yes` would have done. */
  unconfirmed: { lane: "sample", claimsPipeline: false },
  sample: { lane: "sample", claimsPipeline: false },
  replay: { lane: "short", claimsPipeline: false },
  /** Reports a malformed job. */
  refusal: { lane: "chore", claimsPipeline: false },
  /** Sends the events that a finished job could not. */
  feedback: { lane: "chore", claimsPipeline: false },
} as const satisfies Record<string, KindSpec>;

export type JobKind = keyof typeof JOB_KINDS;

/** False for the kind of a later version, whose jobs are left to the workers that know it. */
export function isKnownKind(kind: string): kind is JobKind {
  return Object.hasOwn(JOB_KINDS, kind);
}
