import { HarvesterError } from "../../lib/problem.js";

export interface OutgoingEvent {
  id: string;
  key: string;
  /** The headers include the event's id. */
  headers: Record<string, string>;
  /** JSON, with its exact digits. */
  body: string;
}

/** Where a target's events go. */
export interface Sink {
  /**
   * Sends events in order, and resolves once each is accepted or permanently refused. Returns the refusal reasons by
   * event id. If the promise rejects, the caller sends all the events again.
   */
  send(events: OutgoingEvent[]): Promise<Map<string, string>>;
  close(): Promise<void>;
}

/** A failure that needs an operator to act, such as a missing topic. Any other failure of a target may be transient. */
export class TargetRefused extends HarvesterError {
  constructor(message: string, hint: string) {
    super("TARGET_REFUSED", message, hint);
  }
}

export function sizeOf({ key, headers, body }: OutgoingEvent): number {
  return [key, body, ...Object.entries(headers).flat()].reduce((sum, text) => sum + Buffer.byteLength(text), 0);
}

/** Splits events into consecutive batches, each as long as `fits` allows. */
export function* batchesOf(
  events: OutgoingEvent[],
  fits: (batch: OutgoingEvent[], bytes: number, next: OutgoingEvent) => boolean,
): Generator<OutgoingEvent[]> {
  let batch: OutgoingEvent[] = [];
  let bytes = 0;
  for (const event of events) {
    const size = sizeOf(event);
    if (batch.length > 0 && !fits(batch, bytes + size, event)) {
      yield batch;
      batch = [];
      bytes = 0;
    }
    batch.push(event);
    bytes += size;
  }
  if (batch.length > 0) yield batch;
}
