import type { OfRun, Progress } from "../schema/stored/events.js";

const MAX_QUEUE_DEPTH = 1000;

/**
 * Chooses the progress events that the feedback queue gets. Expiry does not bound them: a queue drops expired messages
 * only at its head, and a `run.started` there never expires.
 */
export class ProgressLimit {
  /** By pipeline, the summary of the last event that was admitted. */
  private readonly admitted = new Map<string, string>();

  /** `queueDepth` is the number of messages that wait in the queue. An empty queue has a reader who keeps up. */
  admits({ pipeline, run_id, records, waiting }: OfRun & Progress, queueDepth: number): boolean {
    // Bytes and requests are left out, since an empty poll moves them too.
    const summary = JSON.stringify([run_id, records, waiting?.until]);
    const isNews = summary !== this.admitted.get(pipeline);
    if (queueDepth >= (isNews ? MAX_QUEUE_DEPTH : 1)) return false;
    this.admitted.set(pipeline, summary);
    return true;
  }
}
