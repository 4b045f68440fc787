import type { Secrets } from "../../clients/secrets.js";
import type { Connection } from "../../clients/session/http-session.js";
import type { Seal } from "../../lib/seal.js";
import type { ApiSource } from "../../schema/sources/api.js";
import type { StreamContext } from "../stream-source.js";
import type { CursorRules } from "./cursor.js";
import type { Item } from "./for-each/item.js";

/** The way on from a window that was not its poll's last. */
export interface NextStep {
  /** Where the next window starts, if that lies beyond the position, which an open window holds back. */
  from?: string;
}

/** What one batch is read with. */
export interface ApiContext extends StreamContext {
  source: ApiSource;
  /** Where the first window starts. */
  windowStart: number;
  connection: Connection;
  secrets: Secrets;
  cursors?: CursorRules;
  hasWindow: boolean;
  seal: Seal;
  /** When the poll began. All its windows end by this time. */
  polledAt: number;
  /** Set for each window of a poll but the first. */
  step?: NextStep;
  /** Set for the walk of one item of `for_each`. The position and the source state are then that item's. */
  item?: Item;
}

/** Whether the source is incremental (by cursor or time window), so that the next poll asks only for newer records. */
export function movesOn({ cursors, hasWindow, config }: ApiContext): boolean {
  return (cursors !== undefined || hasWindow) && config.output?.mode !== "replace";
}
