import pMap from "p-map";
import { HttpError } from "../../clients/http/message.js";
import { JsonDocument, valueIn } from "../../formats/json/lookup.js";
import type { JsonObject, JsonTree } from "../../formats/json/tree.js";
import { DEFAULT_TUNING, Unfit } from "../../formats/reading.js";
import type { Calls } from "../../handlers/api/calls.js";
import { Envelope, envelopeOf } from "../../handlers/api/envelope.js";
import { checkErrorPath, checkUsualSigns } from "../../handlers/api/reply-errors.js";
import { RequestBuilder, unsendable } from "../../handlers/api/request.js";
import type { Config } from "../../schema/config.js";
import { pathKeys } from "../../schema/path.js";
import { HarvesterError, StoreError } from "../../schema/problem.js";
import { quote, quoteAll } from "../../schema/words.js";

/** Gives the records back in their order, each with its reply or with why it has none. */
export type Enricher = (records: (JsonTree | Unfit)[]) => Promise<(JsonTree | Unfit)[]>;

/** After this many records in a row have used up their tries, the service is down and the records are not at fault. */
const OUTAGE_RECORDS = 25;

export function enricherOf({ enrich, max_rejects }: Config, { secrets, enrich: connection }: Calls): Enricher {
  const { into, value_path, error_path, concurrency = 4 } = enrich!;
  const { call, client, home } = connection!;
  const redact = (text: string): string => secrets.redact(text);
  let failuresInARow = 0;

  async function detailOf(record: JsonObject): Promise<JsonTree> {
    const builder = new RequestBuilder(
      secrets,
      ({ name }) => {
        const path = name.slice("record.".length);
        const value = valueIn(record, pathKeys(path));
        if (value === undefined || value === "null") throw unsendable(`the record has no ${quote(path)}`);
        return value;
      },
      home,
    );
    const answer = await client.call(builder.build(call));
    if (answer.status === 204) return "null";
    let reply = await envelopeOf(answer);
    checkErrorPath(reply, error_path, redact);
    if (reply.format === "xml" && reply.text)
      reply = new Envelope(answer, "json", reply.text, await xmlDocument(reply));
    const value = reply.document && (value_path === undefined ? reply.whole() : reply.get(value_path));
    if (value === "null" && error_path === undefined) checkUsualSigns(reply, redact);
    if (value !== undefined) return value;
    if (!reply.document) throw new HarvesterError("API_ERROR", "the reply is not one JSON value or XML document", "");
    throw new HarvesterError(
      "API_ERROR",
      `the reply has no ${quote(value_path!)}; it has: ${quoteAll(reply.keysNear(value_path!))}`,
      "",
    );
  }

  async function enriched(record: JsonTree | Unfit): Promise<JsonTree | Unfit> {
    if (record instanceof Unfit) return record;
    if (!(record instanceof Map)) return new Unfit(`it is not an object, so ${quote(into)} cannot be added`);
    if (record.has(into)) return new Unfit(`it has ${quote(into)} already; choose another enrich.into`);
    try {
      record.set(into, await detailOf(record));
      failuresInARow = 0;
      return record;
    } catch (error) {
      if (!(error instanceof HarvesterError) || error instanceof StoreError || error.code === "AUTH_FAILED")
        throw error;
      failuresInARow = error instanceof HttpError && error.facts.isTransient ? failuresInARow + 1 : 0;
      if (failuresInARow < OUTAGE_RECORDS || max_rejects !== undefined)
        return new Unfit(secrets.redact(`enrich: ${error.message}`));
      failuresInARow = 0;
      throw new HttpError(
        error.code,
        `enrich failed for ${OUTAGE_RECORDS} records in a row: ${error.message}`,
        error.hint,
        { isTransient: true },
      );
    }
  }

  return (records) => pMap(records, enriched, { concurrency });
}

/** In the shape that the same text would have as a file. */
async function xmlDocument({ text }: Envelope): Promise<JsonDocument | undefined> {
  const { readXml } = await import("../../formats/xml/read-xml.js");
  const reading = {
    options: { format: "xml" as const },
    learned: {},
    notify: () => undefined,
    tuning: DEFAULT_TUNING,
    keepsOrigins: false,
    mayStartOver: false,
  };
  for await (const { lines } of readXml(text!, reading)) if (lines.length > 0) return JsonDocument.of(lines);
  return undefined;
}
