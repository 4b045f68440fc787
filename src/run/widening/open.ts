import { type Config, outputOf } from "../../schema/config/config.js";
import type { Session } from "../session.js";
import type { Widener } from "./widener.js";

/** Call it before a run stages records. For Parquet, every later commit then keeps the files' column types alike. */
export async function openWidener(config: Config, session: Session): Promise<Widener | undefined> {
  if (outputOf(config).format !== "parquet") return undefined;
  const widener = new (await import("./widener.js")).Widener(config, session);
  session.batch.gate = widener;
  return widener;
}
