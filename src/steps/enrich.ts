import pMap from "p-map";
import { HttpError } from "../clients/http/message.js";
import { release, type SpooledReply } from "../clients/http/reply-body.js";
import { moreInWholeValue } from "../clients/replies/more-pages.js";
import { plainReadContext } from "../clients/replies/page.js";
import {
  checkErrorPath,
  checkStatusInPlaceOfData,
  checkUsualSigns,
  checkWholeReply,
  errorsBesideData,
} from "../clients/replies/reply-errors.js";
import { HIDDEN } from "../clients/secret-spellings.js";
import { SECRET_IN_DATA } from "../clients/secrets.js";
import type { Context } from "../clients/session/context.js";
import { Envelope, envelopeOf } from "../clients/session/envelope.js";
import type { HttpSession } from "../clients/session/http-session.js";
import { RequestBuilder, unsendable } from "../clients/session/request.js";
import { JsonCursor } from "../formats/json/cursor.js";
import { JsonDocument, valueIn } from "../formats/json/lookup.js";
import { type JsonObject, parseTree, stringifyTree } from "../formats/json/tree.js";
import { RecordError } from "../formats/read-context.js";
import { MIB } from "../lib/limits.js";
import { firstKeysIn, pathKeys } from "../lib/path.js";
import { HarvesterError } from "../lib/problem.js";
import { Seal } from "../lib/seal.js";
import { quote, quoteAll } from "../lib/words.js";
import type { Config } from "../schema/config/config.js";
import { keepsList } from "../schema/config/http-call.js";
import { placeholdersIn, stringsIn } from "../schema/config/template.js";
import { healthStore, type RequestValues } from "../storage/enrich-health.js";
import { listFetcher } from "./enrich-list.js";
import { isAboutOneCall, OutageWatch } from "./enrich-outage.js";
import type { Enricher } from "./step.js";

/** Details may be far larger than their records, so only about this much is held at once. */
const SLICE = { records: 256, bytes: 4 * MIB };

/** With `remembers`, the service's health (probes and failure count) is stored for later runs. */
export async function openEnricher(
  config: Config,
  httpSession: HttpSession,
  context: Context,
  remembers: boolean,
): Promise<{ enrich: Enricher; watch: OutageWatch }> {
  const { into, concurrency = 4, url, headers, query, body, auth } = config.enrich!;
  const names = [...stringsIn([url, headers, query, body])]
    .flatMap(([text]) => placeholdersIn(text))
    .map(({ name }) => name)
    .filter((name) => name.startsWith("record."));
  const detailOf = (keepsList(config.enrich!) ? listFetcher : detailFetcher)(config, httpSession, context);
  const seal = new Seal(JSON.stringify([url, headers, query, body, auth]));
  const store = remembers ? healthStore(context.store, config.id, seal) : undefined;
  const health = (await store?.load()) ?? { probes: [], failures: 0 };
  const watch = new OutageWatch(config, health, { clock: context.clock, store, call: detailOf });
  /** The length of the largest detail in the last slice. Unknown before the first, which is therefore small. */
  let largestDetail = Infinity;

  const usedKeys = new Set([into, ...names.flatMap((name) => firstKeysIn(name.slice("record.".length)))]);

  async function enriched(record: Buffer): Promise<Buffer | RecordError> {
    const members = membersNamed(record, usedKeys);
    if (!members) return new RecordError(`it is not an object, so ${quote(into)} cannot be added`);
    if (members.has(into)) return new RecordError(`it has ${quote(into)} already; choose another enrich.into`);
    try {
      const values = valuesOf(members, names);
      const detail = await detailOf(values, watch.isLookingAhead ? 1 : undefined);
      const result = withMember(record, into, detail);
      largestDetail = Math.max(largestDetail, result.length - record.length);
      watch.succeeded(values);
      return result;
    } catch (error) {
      if (!isAboutOneCall(error)) throw error;
      await watch.failed(error);
      // A reject has no hint, so its reason names the setting that would accept the reply.
      const advice = error.hint.includes("error_path") ? `. ${error.hint}` : "";
      return new RecordError(httpSession.secrets.redact(`enrich: ${error.message}${advice}`));
    }
  }

  const enrich: Enricher = {
    apply(records) {
      if (records.length > 0) largestDetail = 1;
      return pMap(records, enriched, { concurrency });
    },
    sliceSize: () => Math.max(concurrency, Math.min(SLICE.records, Math.floor(SLICE.bytes / largestDetail))),
  };
  return { enrich, watch };
}

/** Parses only these members of a record. Undefined if it is not an object. */
function membersNamed(record: Buffer, keys: Set<string>): JsonObject | undefined {
  const cursor = new JsonCursor(record);
  if (!cursor.isObject) return undefined;
  const members: JsonObject = new Map();
  cursor.eachMember((key) => {
    if (keys.has(key)) members.set(key, parseTree(cursor.take().toString()));
  });
  return members;
}

function withMember(object: Buffer, key: string, json: string): Buffer {
  const separator = object.length > "{}".length ? "," : "";
  const end = `${separator}${JSON.stringify(key)}:${json}}`;
  return Buffer.concat([object.subarray(0, -1), Buffer.from(end)]);
}

function valuesOf(record: JsonObject, names: string[]): RequestValues {
  const values: RequestValues = {};
  for (const name of names) {
    const path = name.slice("record.".length);
    const value = valueIn(record, pathKeys(path));
    if (value === undefined || value === "null") throw unsendable(`the record has no ${quote(path)}`);
    values[name] = stringifyTree(value);
  }
  return values;
}

function detailFetcher(
  { enrich }: Config,
  { secrets, enrich: connection }: HttpSession,
  { notify }: Context,
): (values: RequestValues, attempts?: number) => Promise<string> {
  const { value_path, error_path, pagination } = enrich!;
  const { call, client, home } = connection!;
  const { redact } = secrets;
  let hasToldOfSecret = false;

  async function detailIn(answer: SpooledReply): Promise<string> {
    if (answer.status === 204) return "null";
    let reply = await envelopeOf(answer, { paths: [value_path, error_path] });
    const isAbridged = reply.format === "json" && answer.body.bytes === undefined;
    checkErrorPath(reply, error_path, redact);
    if (error_path === undefined) checkDetail(reply, value_path);
    if (reply.format === "xml" && reply.text)
      reply = new Envelope(answer, "json", reply.text, await xmlDocument(reply));
    if (!reply.document) throw refusal("the reply is not one JSON value or XML document");

    const value = value_path === undefined ? reply.whole() : reply.get(value_path);
    if (value === undefined)
      throw refusal(`the reply has no ${quote(value_path!)}; it has: ${quoteAll(reply.keysNear(value_path!))}`);
    if (value === "null" && error_path === undefined) checkUsualSigns(reply, redact);
    const errors = error_path === undefined ? errorsBesideData(reply, undefined, redact) : undefined;
    if (errors) throw new HttpError("API_ERROR", errors.message, errors.hint);
    const more = pagination ? undefined : moreInWholeValue(reply, value_path);
    if (more) {
      const advice = 'Set enrich.pagination to read them all, or to {"type": "none"} to keep the first';
      throw refusal(`the reply is one page of several: ${more}. ${advice}`);
    }
    // Abridging leaves a single value at `value_path` whole.
    const isWhole = !isAbridged || (typeof value === "string" && value_path !== undefined);
    const detail = isWhole ? stringifyTree(value) : await reply.unabridged(value_path);
    if (answer.unredactedBody && !hasToldOfSecret && detail.includes(HIDDEN)) {
      hasToldOfSecret = true;
      notify(SECRET_IN_DATA);
    }
    return detail;
  }

  return async (values, attempts) => {
    const builder = new RequestBuilder(secrets, ({ name }) => parseTree(values[name]!), home);
    const answer = await client.call(builder.build(call), attempts);
    return detailIn(answer).finally(() => release(answer));
  };
}

/**
 * Checks a reply for signs of an error. If `value_path` finds a non-empty value, the check is skipped: the path may
 * select the very status or message that would look like an error.
 */
function checkDetail(reply: Envelope, valuePath: string | undefined): void {
  const value = valuePath === undefined ? undefined : reply.get(valuePath);
  if (value === undefined) return checkWholeReply(reply, "detail");
  const isEmpty = typeof value === "string" ? value === "null" : [...value.values()].length === 0;
  if (isEmpty) checkStatusInPlaceOfData(reply, "detail", valuePath);
}

function refusal(message: string): HarvesterError {
  return new HarvesterError("API_ERROR", message, "");
}

/** Converts an XML reply to JSON, in the shape that the same XML would have if read from a file. */
async function xmlDocument({ text }: Envelope): Promise<JsonDocument | undefined> {
  const { readXml } = await import("../formats/xml/read-xml.js");
  const reading = plainReadContext({ format: "xml" });
  for await (const { lines } of readXml(text!, reading)) if (lines.length > 0) return JsonDocument.of(lines);
  return undefined;
}
