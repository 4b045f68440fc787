const XML_START = /^\s*<(?:\?xml|!--|!doctype|[\p{L}_][^\s<>,;]*(?:\s[^<>]*)?>)/iu;
/** A CSV header may be `<id>,<name>`. */
const BRACKETED_HEADER = /^\s*<[^<>]+>[,;|\t](?![^]*(?:<\/|\/>))/;

export function looksLikeXml(head: Buffer): boolean {
  const text = head.toString();
  return XML_START.test(text) && !BRACKETED_HEADER.test(text);
}
