import type { Secrets } from "../../clients/secrets.js";
import type { Connection } from "../../clients/session/http-session.js";
import type { Seal } from "../../lib/seal.js";
import type { ApiSource } from "../../schema/sources/api.js";
import type { StreamContext } from "../stream-source.js";
import type { CursorRules } from "./cursor.js";

/** What stays the same for all of a run's polls. */
export interface ApiContext extends StreamContext {
  source: ApiSource;
  /** Where the first window starts. */
  windowStart: number;
  connection: Connection;
  secrets: Secrets;
  cursors?: CursorRules;
  hasWindow: boolean;
  seal: Seal;
}
