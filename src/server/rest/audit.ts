import { Type } from "@sinclair/typebox";
import { listAudit } from "../../documents/audit/list.js";
import { oneOf } from "../../schema/config/building-blocks.js";
import type { Config } from "../../schema/config/config.js";
import { AUDIT_ACTIONS } from "../../schema/documents/audit.js";
import { AuditEntry } from "../../schema/rest/audit.js";
import { pipelineFilter, route } from "./route.js";
import { pageOf, paging, PATH_PARAMETERS } from "./shapes.js";

export const auditRoutes = [
  route({
    at: "GET /v1/audit",
    summary: "List who did what to documents, the latest first",
    description: "Changes of stored workflows belong to no pipeline, and need a token that is for all pipelines.",
    // It tells what people have read, and `name` would let a viewer test guesses at a redacted name.
    scope: "harvester:write",
    query: {
      pipeline: Type.Optional(PATH_PARAMETERS.id),
      actor: Type.Optional(Type.String({ description: "The whole `actor` or `actor_name`." })),
      action: Type.Optional(oneOf(AUDIT_ACTIONS, {})),
      document_id: Type.Optional(PATH_PARAMETERS.document_id),
      name: Type.Optional(Type.String({ description: "A file's whole true name. It needs `pipeline`." })),
      since: Type.Optional(Type.String({ description: "From this day or time on." })),
      until: Type.Optional(Type.String({ description: "Up to the end of this day, or before this time." })),
      ...paging,
    },
    reply: pageOf(AuditEntry),
    async handle(call) {
      const { query, store, pipelines, documents } = call;
      const allowed = pipelineFilter(call)?.$in;
      const configOf = async (id: string): Promise<Config | undefined> => (await pipelines.getIfSound(id))?.config;
      const sources = { trail: await documents.auditTrail(), store, configOf };
      return listAudit({ ...query, pipelines: allowed, limit: query.limit! }, sources);
    },
  }),
];
