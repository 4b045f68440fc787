import { exportLines } from "../../documents/catalog/export.js";
import { listFilter } from "../../documents/catalog/listing.js";
import { placeOfOriginal } from "../../documents/sync/sources.js";
import { listFilterKeys } from "../../schema/rest/documents.js";
import { inRunner } from "../runners/requests.js";
import { audit } from "./audited.js";
import { documentOf, sourcesOf, unknownDocument } from "./document-calls.js";
import { guardOriginals } from "./files.js";
import { requireKnown } from "./pipelines.js";
import { attachment, download, route, whileConnected } from "./route.js";
import { Bytes } from "./shapes.js";

export const documentDownloadRoutes = [
  route({
    at: "GET /v1/documents/{document_id}/original",
    summary: "Download a document's original",
    description:
      "A member of an archive or e-mail is unpacked for it. If its pipeline redacts, this needs `harvester:write`.",
    reply: Bytes,
    async handle(call) {
      const record = await documentOf(call);
      const { _id: id, pipeline, file_name } = record;
      await guardOriginals(call, pipeline);
      const place = await placeOfOriginal(await call.documents.catalog(), await sourcesOf(call, pipeline), record);
      const object = place && (await call.store.stat(place.file.key));
      if (!object) throw unknownDocument(id);
      const isMember = place.steps.length > 0;
      await audit(call, {
        action: "download",
        pipeline,
        documents: [{ id, name: isMember ? file_name : place.sourceName }],
      });
      if (!isMember) return download(call, call.store, object, file_name);
      const documents = (await call.pipelines.get(pipeline))?.config.documents;
      const bytes = await inRunner(call.runners, "member", { ...place, documents }, whileConnected(call));
      void call.reply.header("content-length", bytes.length);
      return attachment(call, file_name, "application/octet-stream", [bytes]);
    },
  }),

  route({
    at: "GET /v1/pipelines/{id}/export",
    summary: "Export a pipeline's documents, with their text by page",
    description: "The reply is JSON Lines, in name order. If it fails on the way, the connection is cut.",
    query: listFilterKeys,
    reply: Bytes,
    async handle(call) {
      const { id } = call.params;
      const { state, tag, partial } = call.query;
      await requireKnown(call);
      const catalog = await call.documents.catalog();
      await audit(call, { action: "export", pipeline: id });
      const lines = exportLines(catalog, call.store, listFilter({ pipelines: [id], state, tag, partial }));
      return attachment(call, `${id}.jsonl`, "application/x-ndjson", lines);
    },
  }),
];
