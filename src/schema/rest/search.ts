import { Type } from "@sinclair/typebox";
import { section } from "../config/building-blocks.js";

const Page = Type.Unsafe<number | null>({ type: ["integer", "null"] });
export const SearchResult = section({
  total: Type.Integer(),
  hits: Type.Array(
    section({
      id: Type.String(),
      pipeline: Type.String(),
      file_name: Type.String(),
      type: Type.String(),
      page: Page,
      snippet_pages: Type.Array(Page),
      snippets: Type.Array(Type.String({ description: "HTML in which only `<mark>` is markup." })),
    }),
  ),
  types: Type.Unsafe<Record<string, number>>({ type: "object", additionalProperties: Type.Integer() }),
  next: Type.Optional(Type.String()),
});
