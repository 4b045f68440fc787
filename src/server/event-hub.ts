import { stringifyExact } from "../lib/exact-json.js";
import type { FeedbackEvent } from "../schema/stored/events.js";

/** `json` is the serialized event, with its numbers unrounded. */
type Listener = (event: FeedbackEvent, json: string) => void;

const IDS_REMEMBERED = 20_000;

/**
 * Fans out live events from this process's runs and, through RabbitMQ, from other processes. Deduplicates by event id.
 */
export class EventHub {
  private readonly listeners = new Set<Listener>();
  private readonly seen = new Set<string>();

  /** Returns a function that unsubscribes the listener. */
  listen(listener: Listener): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  tell(event: FeedbackEvent, json?: string): void {
    if (this.listeners.size === 0 || this.seen.has(event.id)) return;
    if (this.seen.add(event.id).size > IDS_REMEMBERED) this.seen.delete(this.seen.values().next().value!);
    const text = json ?? stringifyExact(event);
    for (const listener of this.listeners) listener(event, text);
  }

  /** Takes an event from a runner or RabbitMQ. Anyone may publish to the exchange, so what is no event is dropped. */
  hear(body: Buffer | string): void {
    if (this.listeners.size === 0) return;
    try {
      const event = JSON.parse(body.toString()) as FeedbackEvent;
      if ([event.id, event.type, event.data.pipeline].every((part) => typeof part === "string"))
        this.tell(event, body.toString());
    } catch {
      return;
    }
  }
}
