import { randomUUID } from "node:crypto";
import { type Static, Type } from "@sinclair/typebox";
import { type S3Client, s3Code } from "../../clients/s3.js";
import { MIB } from "../../lib/limits.js";
import { HarvesterError } from "../../lib/problem.js";
import { quoteAll } from "../../lib/words.js";
import { section } from "../../schema/config/building-blocks.js";
import { PartsPlan, Upload } from "../../schema/rest/pipelines.js";
import { requireSetting } from "../../schema/settings/settings.js";
import { sourceTypesWhere } from "../../schema/sources/registry.js";
import { keys } from "../../storage/keys.js";
import { getRecord, putRecord } from "../../storage/records.js";
import { S3Store } from "../../storage/stores/s3-store.js";
import type { ObjectStore } from "../../storage/stores/store.js";
import { type Call, jsonBody, route } from "./route.js";
import { mayNotReplace, mayReplace, placeFor, refuseUnlessAllowed } from "./uploads.js";

const PART_BYTES = 64 * MIB;
const MAX_PARTS = 10_000;
const MAX_BYTES = 5 * 1024 * 1024 * MIB;
const URL_SECONDS = 12 * 3600;

const Start = section({ name: Type.String({ minLength: 1 }), bytes: Type.Integer({ minimum: 1, maximum: MAX_BYTES }) });

interface Multipart extends Static<typeof Start> {
  upload_id: string;
  bucket: string;
  /** The S3 server's id for the multipart upload. */
  upload: string;
}

type Part = Omit<Static<typeof PartsPlan>["parts"][number], "url">;

const HAVE_UPLOAD_BUCKETS = sourceTypesWhere((spec) => spec.uploadBucket !== undefined);

export const multipartRoutes = [
  route({
    at: "POST /v1/pipelines/{id}/multipart-uploads",
    summary: "Start an upload that goes straight to a very-large-file pipeline's bucket",
    scope: "harvester:upload",
    body: Start,
    statuses: [201],
    reply: PartsPlan,
    async handle(call) {
      const config = await call.pipelines.configOf(call.params.id);
      const { name, bytes } = await jsonBody(call, Start);
      const { store, bucket, isNew } = await placeFor(call, config, name, HAVE_UPLOAD_BUCKETS);
      await refuseUnlessAllowed(call, name, isNew);
      const client = clientOf(store);
      const upload = await client.startUpload(name, "application/octet-stream");
      const multipart = { upload_id: randomUUID(), name, bytes, bucket: bucket!, upload };
      await putRecord(call.store, keys.multipart(config.id, multipart.upload_id), multipart);
      return planOf(multipart, partsOf(multipart), client, call);
    },
  }),

  route({
    at: "POST /v1/pipelines/{id}/multipart-uploads/{upload_id}/resume",
    summary: "Get new addresses for the parts that are missing",
    scope: "harvester:upload",
    reply: PartsPlan,
    async handle(call) {
      const { multipart, client, missing } = await progressOf(call);
      return planOf(multipart, missing, client, call);
    },
  }),

  route({
    at: "POST /v1/pipelines/{id}/multipart-uploads/{upload_id}/complete",
    summary: "Join the parts into the upload",
    description: "The next run harvests it. A part that is missing or has another size gets 409.",
    scope: "harvester:upload",
    statuses: [201],
    reply: Upload,
    async handle(call) {
      const { multipart, client, missing, sent, key } = await progressOf(call);
      const { name, bytes, upload } = multipart;
      if (missing.length > 0) {
        const numbers = quoteAll(missing.map(({ number }) => String(number)));
        throw new HarvesterError(
          "PARTS_MISSING",
          `These parts are missing or have another size: ${numbers}`,
          "Send them, and complete again.",
        );
      }
      const mustBeNew = !mayReplace(call);
      // The name may have been taken since the start.
      if (mustBeNew) await refuseUnlessAllowed(call, name, !(await client.stat(name)));
      await client
        .retrying(`write ${name}`, () => client.completeUpload(name, upload, sent, mustBeNew))
        .catch((error: unknown) => {
          throw s3Code(error) === "PreconditionFailed" ? mayNotReplace(name) : error;
        });
      await call.store.remove(key);
      return { name, bytes };
    },
  }),

  route({
    at: "DELETE /v1/pipelines/{id}/multipart-uploads/{upload_id}",
    summary: "Give up an upload, and free its parts",
    scope: "harvester:upload",
    statuses: [204],
    async handle(call) {
      const { multipart, client, key } = await progressOf(call);
      await client.abortUpload(multipart.name, multipart.upload);
      await call.store.remove(key);
    },
  }),
];

function clientOf(store: ObjectStore | undefined): S3Client {
  return requireSetting(store instanceof S3Store ? store.client : undefined, "HARVESTER_MINIO_URL", "uploads in parts");
}

function partsOf({ bytes }: Multipart): Part[] {
  const size = Math.max(PART_BYTES, Math.ceil(bytes / MAX_PARTS));
  return Array.from({ length: Math.ceil(bytes / size) }, (_, i) => ({
    number: i + 1,
    offset: i * size,
    bytes: Math.min(size, bytes - i * size),
  }));
}

/** Asks the S3 server which parts it has, so a client need not keep ETags, and cannot complete a file with a gap. */
async function progressOf({ store, params }: Call): Promise<{
  key: string;
  multipart: Multipart;
  client: S3Client;
  sent: { part: number; etag: string }[];
  missing: Part[];
}> {
  const key = keys.multipart(params.id, params.upload_id);
  const multipart = await getRecord<Multipart>(store, key);
  const client = multipart && clientOf(store.bucket(multipart.bucket));
  const uploaded = await client?.uploadedParts(multipart!.name, multipart!.upload);
  if (!multipart || !client || !uploaded) {
    await store.remove(key);
    throw new HarvesterError(
      "UPLOAD_UNKNOWN",
      `There is no open upload ${params.upload_id}`,
      `It is complete or has lapsed. GET /v1/pipelines/${params.id}/uploads lists the complete ones.`,
    );
  }
  const parts = partsOf(multipart);
  const sizes = new Map(uploaded.map(({ part, size }) => [part, size]));
  const sent = uploaded.filter(({ part }) => part <= parts.length);
  return { key, multipart, client, sent, missing: parts.filter(({ number, bytes }) => sizes.get(number) !== bytes) };
}

async function planOf(
  { upload_id, name, bytes, upload }: Multipart,
  parts: Part[],
  client: S3Client,
  { settings }: Call,
): Promise<Static<typeof PartsPlan>> {
  const { urls, expiresAt } = await client.presignParts(
    name,
    upload,
    parts.map(({ number }) => number),
    URL_SECONDS,
    settings.publicMinioUrl,
  );
  const expires_at = expiresAt.toISOString();
  return { upload_id, name, bytes, expires_at, parts: parts.map((part, i) => ({ ...part, url: urls[i]! })) };
}
