import { Type } from "@sinclair/typebox";
import { search } from "../../documents/search/search.js";
import { SearchResult } from "../../schema/rest/search.js";
import { pipelineFilter, route } from "./route.js";
import { paging, PATH_PARAMETERS } from "./shapes.js";

export const searchRoutes = [
  route({
    at: "GET /v1/search",
    summary: "Search the documents",
    query: {
      q: Type.Optional(
        Type.String({ description: 'Words, `"phrases"`, `prefix*`, `OR` and `-excluded`. Default: all documents.' }),
      ),
      pipeline: Type.Optional(PATH_PARAMETERS.id),
      type: Type.Optional(Type.String({ description: "A media type or an extension." })),
      author: Type.Optional(Type.String()),
      field: Type.Optional(
        Type.Array(Type.String(), { maxItems: 20, description: "`NAME=VALUE`, of a field that a workflow has set." }),
      ),
      since: Type.Optional(Type.String({ description: "Made on or after this day or time." })),
      until: Type.Optional(Type.String({ description: "Made up to the end of this day, or before this time." })),
      limit: Type.Optional({ ...paging.limit, default: 10 }),
      after: paging.after,
    },
    reply: SearchResult,
    async handle(call) {
      const { q = "", pipeline, ...options } = call.query;
      const pipelines = pipelineFilter(call)?.$in;
      return search(await call.documents.index(), q, { ...options, pipelines });
    },
  }),
];
