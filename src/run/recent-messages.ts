import { LIST_LIMIT } from "../schema/stored/receipt.js";

/** Detects repeated messages in bounded memory, by evicting the least recently seen message. */
export class RecentMessages {
  /** A set keeps its order of insertion, so the first message is the one met longest ago. */
  private readonly messages = new Set<string>();

  /** Returns whether the message is new. */
  add(message: string): boolean {
    const isRepeat = this.messages.delete(message);
    this.messages.add(message);
    if (this.messages.size > LIST_LIMIT) this.messages.delete(this.messages.values().next().value!);
    return !isRepeat;
  }
}
