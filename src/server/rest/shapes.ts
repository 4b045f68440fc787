import type { Readable } from "node:stream";
import { type TArray, type TObject, type TOptional, type TSchema, type TString, Type } from "@sinclair/typebox";
import { section } from "../../schema/config/building-blocks.js";
import { Config } from "../../schema/config/config.js";
import { NAME } from "../../schema/documents/workflow.js";

const Name = Type.String({ pattern: NAME.source });

export const PATH_PARAMETERS = {
  id: Config.properties.id,
  name: Type.String({ minLength: 1, description: "It may hold slashes." }),
  workflow: Name,
  expression: Name,
  tag: Name,
  run_id: Type.String({ pattern: "^[\\w-]{1,64}$" }),
  document_id: Type.String({ pattern: "^[\\w.-]{1,200}$" }),
  upload_id: Type.String({ pattern: "^[\\w-]{1,64}$" }),
};

export const Bytes = Type.Unsafe<Readable>({ type: "string", format: "binary" });

const DEFAULT_LIMIT = 100;
export const paging = {
  limit: Type.Optional(
    Type.Integer({ minimum: 1, maximum: 1000, default: DEFAULT_LIMIT, description: "The most that a page holds." }),
  ),
  after: Type.Optional(Type.String({ maxLength: 2000, description: "The `next` of the page before." })),
};

export function pageOf<T extends TSchema>(item: T): TObject<{ items: TArray<T>; next: TOptional<TString> }> {
  return section({
    items: Type.Array(item),
    next: Type.Optional(Type.String({ description: "Absent on the last page." })),
  });
}

/**
 * Builds a page from [cursor, item] pairs. Pass one entry more than `limit`, if there is one, to get a `next` cursor.
 */
export function page<T>(entries: [place: string, item: T][], limit: number): { items: T[]; next?: string } {
  return {
    items: entries.slice(0, limit).map(([, item]) => item),
    next: entries.length > limit ? entries[limit - 1]![0] : undefined,
  };
}
