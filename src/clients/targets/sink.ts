import { HarvesterError } from "../../schema/problem.js";

export interface OutgoingEvent {
  id: string;
  key: string;
  /** The id is among them. */
  headers: Record<string, string>;
  /** JSON, with its exact digits. */
  body: string;
}

/** Where a target's events go. */
export interface Sink {
  /**
   * Resolves once each event is taken, in order, or is refused for good. Gives why, by id, for those. If it rejects,
   * all are sent again.
   */
  send(events: OutgoingEvent[]): Promise<Map<string, string>>;
  close(): Promise<void>;
}

/** A target that needs someone to act, where any other failure may pass by itself. */
export class TargetRefused extends HarvesterError {
  constructor(message: string, hint: string) {
    super("TARGET_REFUSED", message, hint);
  }
}

export function sizeOf({ key, headers, body }: OutgoingEvent): number {
  return [key, body, ...Object.entries(headers).flat()].reduce((sum, text) => sum + Buffer.byteLength(text), 0);
}

/** Runs of events, each as long as `fits` allows. */
export function* batchesOf(
  events: OutgoingEvent[],
  fits: (batch: OutgoingEvent[], bytes: number, next: OutgoingEvent) => boolean,
): Generator<OutgoingEvent[]> {
  let [batch, bytes]: [OutgoingEvent[], number] = [[], 0];
  for (const event of events) {
    const size = sizeOf(event);
    if (batch.length > 0 && !fits(batch, bytes + size, event)) {
      yield batch;
      [batch, bytes] = [[], 0];
    }
    batch.push(event);
    bytes += size;
  }
  if (batch.length > 0) yield batch;
}
