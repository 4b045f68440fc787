import { schemaOfPipeline } from "../../inspect/schema.js";
import { requireId, withStore } from "../inputs.js";
import { sayJson } from "../terminal.js";

export function schema(id: string): Promise<void> {
  return withStore(async (store) => sayJson(await schemaOfPipeline(store, requireId(id))));
}
