import { decodeXML } from "entities/decode";

/** A search snippet as plain text, cut at its marks. Every second part is a match. */
export function snippetParts(html: string): string[] {
  return html.split(/<\/?mark>/).map((part) => decodeXML(part));
}
