import { openExisting, whenPublished } from "../outputs/read-stored.js";
import { loggedSchema, readSchema } from "../outputs/stored-schema.js";
import { jsonSchemaDocument, type JsonSchemaDocument } from "../schema/json-schema.js";
import type { ObjectStore } from "../storage/stores/store.js";

/** The JSON Schema of a pipeline's current records. */
export async function schemaOfPipeline(
  store: ObjectStore,
  id: string,
  signal?: AbortSignal,
): Promise<JsonSchemaDocument> {
  const log = await openExisting(store, id);
  return jsonSchemaDocument(id, loggedSchema(log) ?? (await readSchema(await whenPublished(log), signal)));
}
