import { XMLParser } from "fast-xml-parser";
import { listName, pathKeys } from "../../lib/path.js";
import { headOf } from "../content.js";
import type { ReplyText } from "../format.js";
import { JsonDocument } from "../json/lookup.js";
import { DEFAULT_TUNING } from "../read-context.js";
import { abridgeXml } from "./abridge.js";
import { parseNil } from "./nil.js";
import { surveyXml } from "./pass.js";
import { localName, Shape } from "./shapes.js";

/** A prefix for tag names, so that the parser accepts names such as `constructor`. Valid XML never contains it. */
const GUARD = "\u0001";

/** Checks that a reply is well-formed XML, and gives what lies around its records. */
export async function xmlDocumentOf(
  { text, isLarge, wanted }: ReplyText,
  recordsPath?: string,
): Promise<JsonDocument | undefined> {
  const path = recordsPath === undefined ? [] : pathKeys(recordsPath);
  await surveyXml(text, { top: new Shape(""), path }, DEFAULT_TUNING);
  const abridged = isLarge ? await abridgeXml(text.chunks(), wanted) : undefined;
  const { bytes } = abridged ?? (await headOf(text.chunks(), Infinity, true));
  return JsonDocument.of(Buffer.from(xmlEnvelope(bytes.toString(), path)), abridged?.omitted);
}

/**
 * The XML around the records, as JSON with no namespace prefixes. The document must have passed `surveyXml`, since this
 * parser accepts malformed XML. The records are left to the XML file reader, which gives them consistent shapes.
 */
export function xmlEnvelope(xml: string, recordsPath: string[]): string {
  const parser = new XMLParser({
    ignoreAttributes: false,
    attributeNamePrefix: "@",
    removeNSPrefix: true,
    parseTagValue: false,
    htmlEntities: true,
    ignoreDeclaration: true,
    ignorePiTags: true,
    transformTagName: (name) => (name.startsWith(GUARD) ? name : GUARD + name),
    stopNodes: recordsPath.length > 1 ? [recordsPath.map((name) => GUARD + localName(listName(name))).join(".")] : [],
  });
  return JSON.stringify(parser.parse(xml), withNulls).replaceAll(JSON.stringify(GUARD).slice(0, -1), '"');
}

/** `<next xsi:nil="true"/>` is how many replies say that there is no next page. */
function withNulls(_key: string, element: unknown): unknown {
  if (typeof element !== "object" || element === null || !("@nil" in element)) return element;
  const { "@nil": marker, ...members } = element as Record<string, unknown>;
  const isNil = parseNil(String(marker));
  if (isNil === undefined) return element;
  const keys = Object.keys(members);
  if (isNil && keys.every((key) => key.startsWith("@")))
    return keys.every((key) => key === "@type") ? null : { ...members, "#text": null };
  return keys.every((key) => key === "#text") ? (members["#text"] ?? "") : members;
}
