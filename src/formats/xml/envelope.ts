import { XMLParser } from "fast-xml-parser";
import { parseNil } from "./nil.js";

/** A prefix for tag names, so that the parser accepts names such as `constructor`. Valid XML never contains it. */
const GUARD = "\u0001";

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
    stopNodes: recordsPath.length > 1 ? [recordsPath.map((name) => GUARD + localName(name)).join(".")] : [],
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

export function localName(name: string): string {
  return name.replace(/^(@?)[^:]*:/, "$1");
}
