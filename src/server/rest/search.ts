import { Type } from "@sinclair/typebox";
import { search } from "../../documents/search/search.js";
import { oneOf } from "../../schema/config/building-blocks.js";
import { MATCHES, searchFilters, SearchResult, SORTS } from "../../schema/rest/search.js";
import { pipelineFilter, route } from "./route.js";
import { paging, PATH_PARAMETERS } from "./shapes.js";

export const searchRoutes = [
  route({
    at: "GET /v1/search",
    summary: "Search the documents",
    query: {
      q: Type.Optional(
        Type.String({
          description:
            'Words or a question, `"phrases"`, `prefix*`, `AND`, `OR`, `NOT`, `-excluded`, `from:`, `to:` and `title:`. Default: all documents.',
        }),
      ),
      pipeline: Type.Optional(PATH_PARAMETERS.id),
      ...searchFilters,
      similar: Type.Optional({ ...PATH_PARAMETERS.document_id, description: "The hits must be like this document." }),
      match: Type.Optional(oneOf([...MATCHES], { description: "`all` gives no partial matches." })),
      sort: Type.Optional(oneOf([...SORTS], { description: "Default: `relevance`, or with no query `date`." })),
      limit: Type.Optional({ ...paging.limit, default: 10 }),
      after: paging.after,
    },
    reply: SearchResult,
    async handle(call) {
      const { q = "", pipeline, ...options } = call.query;
      const pipelines = pipelineFilter(call)?.$in;
      return search(await call.documents.index(), q, { ...options, pipelines, readable: call.caller.pipelines });
    },
  }),
];
