import type { Notify } from "../../../formats/read-context.js";
import type { Problem } from "../../../lib/problem.js";
import { plural } from "../../../lib/words.js";
import type { Item } from "./item.js";

const MAX_TOLD = 10;
const MAX_NAMED = 50;
const NOTICES_A_CODE = 3;

/** Tells of the items' problems and notices, at a length that does not grow with the items. */
export class ItemProblems {
  count = 0;
  private readonly told: Problem[] = [];
  /** The items after those that are told of in full. */
  private readonly named: string[] = [];
  private readonly otherCodes = new Set<string>();
  private readonly noticesByCode = new Map<string, number>();

  add({ label }: Item, { code, message, hint }: Problem): void {
    if (++this.count <= MAX_TOLD) return void this.told.push({ code, message: `${label}: ${message}`, hint });
    if (this.named.length < MAX_NAMED) this.named.push(label.replace(/^item /, ""));
    this.otherCodes.add(code);
  }

  notify({ label }: Item, notices: Map<string, string>, notify: Notify): void {
    for (const [message, code] of notices) {
      const count = (this.noticesByCode.get(code) ?? 0) + 1;
      this.noticesByCode.set(code, count);
      if (count <= NOTICES_A_CODE) notify(code, `${label}: ${message}`);
    }
  }

  all(): Problem[] {
    const others = this.count - this.told.length;
    if (others === 0) return this.told;
    const names = this.named.join(", ") + (others > this.named.length ? " and others" : "");
    const message = `${plural(others, "more item")} failed, with ${[...this.otherCodes].join(", ")}: ${names}`;
    const hint = "Each keeps its position, and the next run or poll asks for it again.";
    return [...this.told, { code: "API_ITEMS_FAILED", message, hint }];
  }
}
