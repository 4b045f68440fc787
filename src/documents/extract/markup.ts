import { type Edit, edited } from "../redaction/finders/matches.js";
import { labelIn } from "../redaction/finders/personal-data.js";

// Tika drops XML and HTML tags. So what the tags hold, such as attributes and the labels of numbers, is first copied
// into the text.

const XML_TYPE = /^(?!application\/xhtml).*[/+]xml$/;
const HTML_TYPE = /^(?:text\/html|application\/xhtml\+xml)$/;
const DECLARATION = /^(?:\ufeff|\xef\xbb\xbf)?<\?xml/;
const BYTE_ORDER_MARK = /^(?:\ufeff|\xef\xbb\xbf)?/;
/** A comment or a CDATA section, in which no tag counts, or a tag with its slash, name and attributes. */
const TOKEN =
  /<!--[^]*?(?:-->|$)|<!\[CDATA\[[^]*?(?:\]\]>|$)|<(\/?)([^\s<>/!?"']+)(?=[\s/>])([^<>"']*(?:(?:"[^<"]*"|'[^<']*')[^<>"']*){0,200})>/g;
const NUMBER_AHEAD = /(?:\s*<!\[CDATA\[)?[^<]{0,200}?\d{3}/y;
/** As in `<field name="ssn">`. */
const NAMING_ATTRIBUTE = /\b(?:name|type|key|id|label|kind)\s*=\s*["']([^"']{1,64})["']/gi;
const ATTRIBUTE = /(?<=\s)([^\s=]+)\s*=\s*(?:"([^"]*)"|'([^']*)')/g;
/** Attributes that are about the markup, and not about its content. */
const MARKUP_ATTRIBUTE = /^(?:xmlns(?::|$)|xml:|xsi:)/;
/** Their attributes are coordinates and links. */
const DRAWING_OR_FEED = /\/(?:svg|rss|atom)\+xml$/;
const MAX_CACHED_NAMES = 10_000;

/** Tags with no space on either side. */
const JOINT = /(?<=[^\s>])(?:<[^<>]*>){1,100}(?=[^\s<])/g;
const NUMBER_REACH = 7;
const NUMBER_END = /^[\d ()./-]{6}\d$/;
const NUMBER_START = /^[+(\d][\d ()./-]{5}[\d .-]$/;
/**
 * Separates adjacent elements. The detectors search a text twice: with this character as a space, and with it removed.
 */
const ZERO_WIDTH_SPACE = "&#8203;";

/** The file rewritten for Tika. Undefined if it needs no rewriting. */
export function preparedMarkup(type: string, bytes: Buffer, extension: string): Buffer | undefined {
  if (XML_TYPE.test(type)) return rewritten(bytes, (xml) => withTagsAsText(xml, !DRAWING_OR_FEED.test(type)));
  if (!HTML_TYPE.test(type)) return undefined;
  return rewritten(bytes, (markup) => {
    const root = rootOf(markup);
    const claimsXml = DECLARATION.test(markup) || extension === "xml";
    if (!root || !claimsXml || /(?:^|:)html$/i.test(root[2]!)) return withNumbersApart(markup);
    return withTagsAsText(withNeutralRoot(markup, root.index), true);
  });
}

/** Latin-1 keeps the bytes of every encoding that includes ASCII. */
function rewritten(bytes: Buffer, rewrite: (markup: string) => string): Buffer | undefined {
  const mark = bytes.length % 2 === 0 ? bytes.toString("hex", 0, 2) : "";
  const encoding = mark === "fffe" || mark === "feff" ? "utf16le" : "latin1";
  const inOrder = (buffer: Buffer): Buffer => (mark === "feff" ? Buffer.from(buffer).swap16() : buffer);
  const markup = inOrder(bytes).toString(encoding);
  const result = rewrite(markup);
  return result === markup ? undefined : inOrder(Buffer.from(result, encoding));
}

function rootOf(markup: string): RegExpExecArray | undefined {
  for (const token of markup.matchAll(TOKEN)) if (token[2]) return token;
  return undefined;
}

/** Tika takes XML for HTML if its root is named like an element of HTML, such as `p` or `table`. */
function withNeutralRoot(xml: string, rootAt: number): string {
  const wrapped = `${xml.slice(0, rootAt)}<xml-document>${xml.slice(rootAt)}</xml-document>`;
  return DECLARATION.test(xml) ? wrapped : wrapped.replace(BYTE_ORDER_MARK, '$&<?xml version="1.0"?>');
}

/**
 * `<ssn>219099999</ssn>` becomes `<ssn>ssn: 219099999</ssn>`. An element with no label takes its parent's. The values
 * of its attributes go into a line before it.
 */
function withTagsAsText(xml: string, copiesAttributes: boolean): string {
  const openLabels: (string | undefined)[] = [];
  const labelsByName = new Map<string, string | undefined>();
  const labelOf = (name: string): string | undefined => {
    // The cache is bounded, since an `id` attribute may differ in every element.
    if (labelsByName.size > MAX_CACHED_NAMES) labelsByName.clear();
    if (!labelsByName.has(name))
      labelsByName.set(name, labelIn(Buffer.from(name, "latin1").toString()) ?? labelIn(name));
    return labelsByName.get(name);
  };
  const edits: Edit[] = [];
  for (const { index, 0: tag, 1: slash, 2: name, 3: attributes } of xml.matchAll(TOKEN)) {
    if (name === undefined) continue;
    if (slash) {
      openLabels.pop();
      continue;
    }
    let ownLabel = labelOf(name);
    if (attributes) for (const found of attributes.matchAll(NAMING_ATTRIBUTE)) ownLabel ??= labelOf(found[1]!);
    const label = ownLabel ?? openLabels.at(-1);
    const end = index + tag.length;
    const isEmpty = attributes!.endsWith("/");
    const values = copiesAttributes && attributes ? attributeLine(attributes, label, labelOf) : "";
    // No text may stand outside the root.
    if (values && openLabels.length > 0) edits.push({ start: index, end: index, text: values });
    else if (values && isEmpty) edits.push({ start: end - "/>".length, end, text: `>${values}</${name}>` });
    else if (values) edits.push({ start: end, end, text: values });
    if (isEmpty) continue;
    openLabels.push(ownLabel);
    NUMBER_AHEAD.lastIndex = end;
    if (label && NUMBER_AHEAD.test(xml)) edits.push({ start: end, end, text: `${inAscii(label)}: ` });
  }
  return edited(xml, edits);
}

function attributeLine(
  attributes: string,
  elementLabel: string | undefined,
  labelOf: (name: string) => string | undefined,
): string {
  let line = "";
  for (const [, name, doubleQuoted, singleQuoted] of attributes.matchAll(ATTRIBUTE)) {
    const value = (doubleQuoted ?? singleQuoted!).trim();
    // A value that only labels the element would be taken for the heading of a column.
    if (!value || value === elementLabel || MARKUP_ATTRIBUTE.test(name!)) continue;
    const label = /\d{3}/.test(value) ? (labelOf(name!) ?? elementLabel) : undefined;
    line += `${label ? `${inAscii(label)}: ` : ""}${value.replaceAll(">", "&gt;")} `;
  }
  return line && `\n${line}\n`;
}

function inAscii(text: string): string {
  return text.replace(/[^ -~]/gu, (character) => `&#${character.codePointAt(0)};`);
}

/**
 * Puts a zero-width space between adjacent HTML elements next to a number, since they may hold two values or the halves
 * of one.
 */
function withNumbersApart(html: string): string {
  return html.replace(JOINT, (tags, at: number) => {
    const before = html.slice(Math.max(0, at - NUMBER_REACH), at);
    const after = html.slice(at + tags.length, at + tags.length + NUMBER_REACH);
    const touchesNumber = NUMBER_END.test(before) || NUMBER_START.test(after);
    return touchesNumber && !/<\/?(?:title|t[dhr]|p|li|br)\b/i.test(tags) ? tags + ZERO_WIDTH_SPACE : tags;
  });
}
