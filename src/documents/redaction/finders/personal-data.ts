import { isIPv4, isIPv6 } from "node:net";
import { countrySpecs } from "ibantools";
import type { Span } from "../../../lib/linear-regex.js";
import type { EntityType } from "../../../schema/documents/workflow.js";
import { type Cell, cellsBelow, withWordsApart } from "./columns.js";
import { merged } from "./matches.js";

// Every repeat in these patterns is bounded, so they run in linear time.

/** The digits of numbers known to be personal data, by type. These numbers then match even without a label. */
export type Known = Partial<Record<EntityType, string[]>>;

type Finder = (text: string, isLabelled: (span: Span, label: RegExp) => boolean) => Iterable<Span>;

const LABEL_REACH = 48;
/**
 * A character that makes an adjacent number part of a word. Caseless scripts are left out, since they need no space
 * around a number.
 */
const WORDLY = String.raw`[\p{Lu}\p{Ll}\d]`;
/**
 * Builds a pattern for a number that stands alone. `marks` are the separators that would join it to a longer number.
 */
const standing = (marks: string, ...patterns: string[]): string =>
  String.raw`(?<!${WORDLY}-?|\d[${marks}])(?:${patterns.join("|")})(?!(?!e?xt?\.? ?\d)${WORDLY}|[-${marks}]\d)`;
const label = (words: string, between = String.raw`\D`): RegExp =>
  new RegExp(String.raw`(?<!\p{L})(?:${words})(?!\p{L})${between}{0,30}$`, "iu");
const heading = (words: string): RegExp => new RegExp(String.raw`(?<!\p{L})(?:${words})(?!\p{L})`, "iu");
/** Always matches: for a number whose format or column identifies it without a label. */
const NO_LABEL = /(?:)/;
/** Any separator. The search index treats all punctuation between two words as a space. */
const MARK = String.raw`[^\p{L}\d]`;
const digitsOf = (text: string): string => text.replace(/\D/g, "");
const spanOf = ({ index, 0: text }: RegExpExecArray): Span => ({ start: index, end: index + text.length });

const MAILBOX = /[\p{L}\p{N}_][\p{L}\p{N}._%+'-]{0,63}$/u;
/** Several mailboxes that share a domain, as the authors of papers write them: `{ann, bob}@example.com`. */
const MAILBOX_GROUP = /[{[(][\p{L}\p{N}._%+'\s,;|/-]{1,250}[}\])]$/u;
/** The run of characters before an `@` that a bounce address may have. */
const LONG_MAILBOX = /(?<![\p{L}\p{N}._%+'=-])[\p{L}\p{N}._%+'=-]{1,252}$/u;
/** A bounce address holds another: `bounce+jane=example.com`, or `SRS0=hash=time=example.com=jane`. */
const HOLDS_ADDRESS = /=(?:[\p{L}\p{N}-]{1,63}\.){1,8}\p{L}{2,24}(?:$|[-+=_])/u;
/** As in `email=jane.doe@example.com`, where the address starts after the sign. */
const ADDRESS_KEY =
  /^(?:[a-z]{1,12}[._-])?(?:e?mail|mailfrom|address|user|username|to|from|b?cc|sender|recipient|login|id)=/i;
const GROUP_REACH = 252;
const AT = /@|%40|[[({]at[\])}]/giu;
const DOMAIN_PART = String.raw`[\p{L}\p{N}][\p{L}\p{N}-]{0,62}`;
const DOMAIN = new RegExp(
  String.raw`\s?(?:(?:${DOMAIN_PART}\.){1,8}\p{L}[\p{L}\p{N}-]{0,22}\p{L}` +
    // A domain that is split by a line break.
    String.raw`|${DOMAIN_PART}(?:\.\n|\n\.|(?<=-)\n${DOMAIN_PART}\.)(?:${DOMAIN_PART}\.){0,7}[a-z]{2,24}(?!\p{L}))`,
  "uy",
);

function* emails(text: string): Generator<Span> {
  for (const { index, 0: at } of text.matchAll(AT)) {
    DOMAIN.lastIndex = index + at.length;
    const domain = DOMAIN.exec(text);
    // `logo@2x.png` is a picture.
    if (!domain || /\.(png|jpe?g|gif|svg|webp)$/i.test(domain[0])) continue;
    const mailboxEnd = /\s/.test(text.charAt(index - 1)) ? index - 1 : index;
    const before = text.slice(Math.max(0, mailboxEnd - GROUP_REACH), mailboxEnd);
    const mailbox = bounceMailboxOf(before) ?? (MAILBOX.exec(before.slice(-64)) ?? MAILBOX_GROUP.exec(before))?.[0];
    if (!mailbox) continue;
    // "Buy @ example.com" is no address, and "jane.doe @ example.com" is one.
    const isApart = at === "@" && mailboxEnd < index;
    if (isApart && !/\p{L}[._,]\s?\p{L}/u.test(mailbox)) continue;
    yield { start: mailboxEnd - mailbox.length, end: spanOf(domain).end };
  }
}

function bounceMailboxOf(before: string): string | undefined {
  if (!before.includes("=")) return undefined;
  const mailbox = LONG_MAILBOX.exec(before)?.[0]
    .replace(ADDRESS_KEY, "")
    .replace(/^['=.-]+/, "");
  return mailbox && HOLDS_ADDRESS.test(mailbox) ? mailbox : undefined;
}

const SSN =
  /(?<!\d|(?<!\D(?:19|20)\d)\d[-.])\d{3}(?:(?: ?-\s?)\d\d(?: ?-\s?)\d{4}(?!\d)|(?:\s\d\d\s|\.\d\d\.|\d\d)\d{4}(?!\d|[-.]\d))/g;
const SSN_WITH_ANY_MARKS = new RegExp(String.raw`(?<!\d)\d{3}(${MARK}{1,3})\d\d(${MARK}{1,3})\d{4}(?!\d)`, "gu");
/** Separators that suggest an SSN. Commas, colons and arithmetic signs more often separate three unrelated numbers. */
const GROUPING_MARKS = /^[\s._/\\·•-]+$/;
const SSN_WORDS = String.raw`ssns?|ss ?#|s\.s\.n?\.?|ss no|soc\.? sec|i?tin|taxpayer|tax[ _]id|sozialversicherungs\p{L}{0,8}|s[eé]curit[eé] sociale`;
const SSN_LABEL = label(`${SSN_WORDS}|social`);
const SSN_LABEL_IN_LINE = label(`${SSN_WORDS}|social`, String.raw`[^\d\n]`);
const SSN_HEADING = heading(`${SSN_WORDS}|social[ _]security`);
const SSN_MENTION = /\b(ssns?|social security)\b/i;
const CELL_EDGE = /^["\n\t,;|]?$/;

/** Numbers from 900 up are accepted: they are taxpayer ids (ITINs), and as private as SSNs. */
const isPossibleSsn = (found: string): boolean => !/^(000|666)|^\d{3}00|0000$/.test(digitsOf(found));

const ssns: Finder = function* (text, isLabelled) {
  // A spreadsheet drops a leading zero.
  const inColumn = { aligned: /(?<![\d.])\d{7,9}(?!\d)/g, unaligned: /(?<![\p{L}\d.-])\d{9}(?![\p{L}\d]|[.-]\d\d)/gu };
  const cells = [...cellsBelow(text, SSN_HEADING)];
  for (const span of numbersIn(text, cells, inColumn)) if (isLabelled(span, NO_LABEL)) yield span;
  // A heading with no number below it, such as "SSN checked", may refer to another column.
  const hasColumn = cells.some(({ start, end, isAligned }) => isAligned && /\d{4}/.test(text.slice(start, end)));
  const rows = hasColumn ? cells.filter(({ isAligned }) => isAligned).map(({ row }) => row) : [];
  let nextRow = 0;
  const mention = text.search(SSN_MENTION);
  for (const found of text.matchAll(SSN)) {
    const span = spanOf(found);
    const isInRow =
      /\d $/.test(text.slice(Math.max(0, span.start - 2), span.start)) ||
      /^ \d/.test(text.slice(span.end, span.end + 2));
    const isPlain = found[0].includes("-") || (/\D/.test(found[0]) && !isInRow);
    while (nextRow < rows.length && rows[nextRow]!.end <= span.start) nextRow++;
    // In a table, the heading covers only its own column.
    const isInTable = nextRow < rows.length && rows[nextRow]!.start <= span.start;
    const isCellAfterMention =
      !isInTable &&
      mention >= 0 &&
      mention < span.start &&
      [text.charAt(span.start - 1), text.charAt(span.end)].every((edge) => CELL_EDGE.test(edge));
    const isClear = isPossibleSsn(found[0]) && (isPlain || isCellAfterMention);
    const neededLabel = isInTable ? SSN_LABEL_IN_LINE : SSN_LABEL;
    if (isLabelled(span, isClear ? NO_LABEL : neededLabel)) yield span;
  }
  for (const found of text.matchAll(SSN_WITH_ANY_MARKS)) {
    const span = spanOf(found);
    const isInRow =
      /\d[^\p{L}\d]{1,3}$/u.test(text.slice(Math.max(0, span.start - 4), span.start)) ||
      /^[^\p{L}\d]{1,3}\d/u.test(text.slice(span.end, span.end + 4));
    const isClear = isPossibleSsn(found[0]) && GROUPING_MARKS.test(found[1]! + found[2]!) && !isInRow;
    if (isLabelled(span, isClear ? NO_LABEL : SSN_LABEL)) yield span;
  }
};

function* numbersIn(
  text: string,
  cells: Iterable<Cell>,
  patterns: Record<"aligned" | "unaligned", RegExp>,
): Generator<Span> {
  for (const { start, end, isAligned } of cells) {
    for (const { index, 0: number } of text
      .slice(start, end)
      .matchAll(isAligned ? patterns.aligned : patterns.unaligned))
      yield { start: start + index, end: start + index + number.length };
  }
}

const IBAN_START = new RegExp(String.raw`(?<!\d)(?=([A-Za-z]{2})${MARK}?\d\d)`, "gu");
const ibanPatterns = new Map<number, RegExp>();

function ibanPattern(length: number): RegExp {
  if (!ibanPatterns.has(length))
    ibanPatterns.set(length, new RegExp(String.raw`[A-Za-z](?:${MARK}{0,3}[A-Za-z\d]){${length - 1}}(?!\d)`, "uy"));
  return ibanPatterns.get(length)!;
}

function* ibans(text: string): Generator<Span> {
  for (const { index, 1: country = "" } of text.matchAll(IBAN_START)) {
    const { chars, bban_regexp = "" } = countrySpecs[country.toUpperCase()] ?? {};
    if (!chars) continue;
    const pattern = ibanPattern(chars);
    pattern.lastIndex = index;
    const found = pattern.exec(text);
    if (!found) continue;
    const iban = found[0].replace(/[^A-Za-z\d]/g, "").toUpperCase();
    if (!hasIbanChecksum(iban)) continue;
    // One string in 97 passes the checksum by chance, such as "(tot)al 48 boxes were moved to the annex", so more
    // evidence is needed.
    const account = iban.slice(4);
    const signs = [
      new RegExp(bban_regexp).test(account),
      found[0] === found[0].toUpperCase(),
      /(?:^|\P{L}|iban)$/iu.test(text.slice(Math.max(0, index - 4), index)),
    ];
    const hasEnoughDigits = 3 * digitsOf(account).length >= account.length;
    if (hasEnoughDigits && signs.filter(Boolean).length >= 2) yield spanOf(found);
  }
}

function hasIbanChecksum(iban: string): boolean {
  const characters = [...iban.slice(4), ...iban.slice(0, 4)];
  return characters.reduce((rest, character) => Number(`${rest}${parseInt(character, 36)}`) % 97, 0) === 1;
}

const CARD_START = /(?<![\d+]|\d[.-])(?=[2-6]\d{3})/gu;
/** Digit groupings as printed on cards, longest first. Commas, semicolons and pipes delimit cells, and never groups. */
const CARD_SHAPES = [
  [4, 4, 4, 4, 3],
  [4, 4, 4, 4],
  [4, 6, 5],
  [4, 4, 4, 3],
  [4, 6, 4],
  [4, 4, 4, 2],
  [4, 4, 4, 1],
]
  .map((groups) => groups.map((size) => String.raw`\d{${size}}`).join(String.raw`[^\p{L}\d,;|]{1,3}`))
  .concat(String.raw`\d{13,19}`)
  .map((shape) => new RegExp(String.raw`${shape}(?!\d)`, "uy"));
const ISSUERS = /^(4\d{12}(\d{3}){0,2}|(5[1-5]|2[2-7])\d{14}|3[47]\d{13}|3[0689]\d{12,17}|(35|6\d|5[06-8])\d{14,17})$/;

function* cards(text: string): Generator<Span> {
  for (const { index } of text.matchAll(CARD_START)) {
    const found = CARD_SHAPES.map((shape) => ((shape.lastIndex = index), shape.exec(text))).filter(
      (one) => one && isCard(digitsOf(one[0])),
    );
    // Three more digits are more often the security code than part of the number.
    const best = found.find((one) => digitsOf(one![0]).length < 19) ?? found[0];
    if (best) yield spanOf(best);
  }
}

function isCard(digits: string): boolean {
  const doubled = (digit: number): number => ((2 * digit) % 10) + Number(digit > 4);
  const sum = [...digits]
    .reverse()
    .reduce((total, digit, i) => total + (i % 2 ? doubled(Number(digit)) : Number(digit)), 0);
  return ISSUERS.test(digits) && sum % 10 === 0;
}

const IPV4 = /(?<![\p{Lu}\p{Ll}\d]|\d\.)\d{1,3}(?:\.\d{1,3}){3}(?![\p{Lu}\p{Ll}\d]|\.\d)/gu;
const IPV6 =
  /(?<![\p{Lu}\p{Ll}\d]|[\d:]:)(?:[\da-f]{0,4}:){2,7}(?:\d{1,3}(?:\.\d{1,3}){3}|[\da-f]{1,4}|(?<=::))(?![\p{Lu}\p{Ll}\d])/giu;
const VERSION = /(?<!\p{L})(?:versi[oó]ne?|ver|v|release|build|firmware|section|chapter|kapitel|abschnitt|§)\W{0,3}$/iu;

/** Every machine has these addresses, so they point to nobody. */
const LOOPBACK = /^(127\.|0\.0\.0\.0$|::1$)/;

function* ips(text: string): Generator<Span> {
  for (const found of text.matchAll(IPV4)) {
    const isVersion = VERSION.test(text.slice(Math.max(0, found.index - 16), found.index));
    if (isIPv4(found[0]) && !isVersion && !LOOPBACK.test(found[0])) yield spanOf(found);
  }
  for (const found of text.matchAll(IPV6))
    if (isIPv6(found[0]) && /\d/.test(found[0]) && !LOOPBACK.test(found[0])) yield spanOf(found);
}

const MORE_DIGITS = String.raw`(?:(?:[ .]| ?[-/] ?)?\d){4,12}`;
const WRAPPED_DIGITS = String.raw`(?:(?:[\s.]| ?[-/]\s?)?\d){4,12}`;
const GAP = String.raw`(?:[ ._·•]| ?-\s?)`;
const PHONE = new RegExp(
  [
    // With a country code, and as in North America. These are clear enough to be found in a row of a CSV file.
    standing(
      ".",
      String.raw`\+ ?[1-9]\d{0,2}[\s.-]{0,3}(?:\(\d{1,4}\)[\s.-]?)?\d${WRAPPED_DIGITS}`,
      String.raw`\(\+\d{1,3}\)\s?\d${WRAPPED_DIGITS}`,
      // Text from a PDF or a scan may lack the opening bracket.
      String.raw`(?:1[ .-]?)?(?:\(?[2-9]\d\d\)[\s-]?|[2-9]\d\d(?:${GAP}|/))\d{3}(?:${GAP}|[/\n])\d{4}`,
      String.raw`[2-9]\d\d\n\d{3}${GAP}\d{4}`,
    ),
    // With a trunk prefix.
    standing(
      ".",
      String.raw`(?<!\d[ /])00 ?[1-9]\d{0,2}[ (.-]{1,3}(?:\d{1,4}\)[ .-]?)?\d${MORE_DIGITS}`,
      String.raw`(?<!\d[ /])0[1-9]\d{0,3}(?:[ .]| ?[-/] ?)(?:\d${MORE_DIGITS}|\d{3,4}(?=\n))`,
      String.raw`\(0\d{1,4}\)\s?\d${MORE_DIGITS}`,
    ),
  ].join("|"),
  "gu",
);
const ANY_NUMBER = new RegExp(standing(".,/", String.raw`(?:\(\d{2,4}\) ?)?\d\d${MORE_DIGITS}`), "gu");
/** Nouns for a phone number, which may head a column. "Telnet", "cellar" and "mobility" must not match. */
const PHONE_WORDS = [
  String.raw`t[eé]l(?:f|no|nr|nummer)?|t[eé]l[eé](?:ph|f|cop|m[oó]v)\p{L}{0,12}|tlf|tfno|phone(?:s|no|number)?|fax(?:nummer)?`,
  String.raw`mobil(?!it|is|iz)\p{L}{0,13}|mob|m[oó]vil|cell(?:phones?|ul\p{L}{1,5})?|celular|handy(?:n\p{L}{1,6})?`,
  "whatsapp|hotline|rufnummer|durchwahl|msisdn",
].join("|");
const PHONE_LABEL_WORDS = String.raw`${PHONE_WORDS}|ph|portable|call|ring|dial|text me|ruf\p{L}{0,7}|appele?[rz]?|joindre|ll[aá]m\p{L}{1,6}|chiama\p{L}{0,3}`;
const PHONE_LABEL = label(PHONE_LABEL_WORDS);
/**
 * A label on the same line only. The text before a row's first cell is the last column heading, which is not that
 * cell's label.
 */
const PHONE_LABEL_IN_LINE = label(PHONE_LABEL_WORDS, String.raw`[^\d\n]`);
const PHONE_HEADING = heading(PHONE_WORDS);
const PHONE_IN_COLUMN = {
  aligned: /\+?\(?\d(?:[ ()./-]{0,2}\d){6,14}/g,
  unaligned: /(?<![\p{L}\d.-])\d{10,12}(?![\p{L}\d]|[.-]\d\d)/gu,
};
const DATE = /^(\d\d?[./-]\d\d?[./-](\d\d){1,2}|\d{4}[./-]\d\d[./-]\d\d)(?![./-]?\d)/;
const ADDRESS_AND_PORT = /^\d{1,3}(\.\d{1,3}){3} \d+$/;
const NEXT_LINE = /^\n\d{2,8}(?![\p{L}\d]|[ .,:/-]\d)/u;

const phones: Finder = (text, isLabelled) => {
  const spans: Span[] = [];
  for (const span of numbersIn(text, cellsBelow(text, PHONE_HEADING), PHONE_IN_COLUMN))
    if (!DATE.test(text.slice(span.start, span.end)) && isLabelled(span, NO_LABEL)) spans.push(span);
  for (const [pattern, least] of [
    [PHONE, 9],
    [ANY_NUMBER, 7],
  ] as const) {
    for (const { index, 0: found } of text.matchAll(pattern)) {
      let number = withoutNeighbours(found);
      if (DATE.test(number) || ADDRESS_AND_PORT.test(number)) continue;
      // A number in groups that is too short may go on in the next line.
      if (digitsOf(number).length < least && number.includes(" "))
        number += NEXT_LINE.exec(text.slice(index + number.length, index + number.length + 24))?.[0] ?? "";
      if (digitsOf(number).length < least || digitsOf(number).length > 15) continue;
      if (pattern === PHONE && /^\d{3}-\d\d-\d{4}$|^\d{5}-\d{4}$/.test(number)) continue;
      const span = { start: index, end: index + number.length };
      const isCell = /^(?:[;|\t]|,\S)/.test(text.slice(span.end, span.end + 2));
      if (isLabelled(span, pattern === PHONE ? NO_LABEL : isCell ? PHONE_LABEL_IN_LINE : PHONE_LABEL)) spans.push(span);
    }
  }
  // Drop matches inside an IBAN or card number. Part of one can look like a phone number, and redacting that part would
  // hide the rest from the IBAN or card detector.
  const accounts = spans.length > 0 ? merged([...ibans(text), ...cards(text)]) : [];
  let next = 0;
  return merged(spans).filter(({ start, end }) => {
    while (next < accounts.length && accounts[next]!.end < end) next++;
    return !(accounts[next] && accounts[next]!.start <= start);
  });
};

/** Trims a phone match that has run on into the next number. */
function withoutNeighbours(found: string): string {
  const [line = ""] = found.split("\n");
  const number = digitsOf(line).length > 10 ? line.replace(/\D+$/, "") : found;
  return digitsOf(number).length > 15 && /\d\D+\d+$/.test(number)
    ? withoutNeighbours(number.replace(/\D+\d+$/, ""))
    : number;
}

/** The word in a name such as `homePhone` that shows a bare number to be personal. */
export function labelIn(name: string): string | undefined {
  const words = withWordsApart(name).replace(/[_.-]/g, " ");
  return (SSN_HEADING.exec(words) ?? PHONE_HEADING.exec(words))?.[0];
}

const FINDERS: Record<EntityType, Finder> = {
  email: emails,
  ssn: ssns,
  iban: ibans,
  card: cards,
  ip: ips,
  phone: phones,
};

/** A day, with or without its time, as cameras and scanners put it into a file's name. */
const COMPACT_DATE = /^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\D?\d{4}(\d\d)?)?$/;

/** The numbers that a label elsewhere would show to be of this type. */
export function findCandidates(text: string, type: EntityType): Span[] {
  return [...FINDERS[type](text, ({ start, end }) => !COMPACT_DATE.test(text.slice(start, end)))];
}

const sets = new WeakMap<string[], Set<string>>();

/**
 * Finds personal data in normalized text (see `inPlainForms`). Numbers identified by a label or a clear format are
 * added to `known`.
 */
export function findPersonalData(text: string, type: EntityType, known: Known): Span[] {
  const listed = (known[type] ??= []);
  const numbers = sets.get(listed) ?? sets.set(listed, new Set(listed)).get(listed)!;
  const passedOver = new Set<string>();
  let hasMissedOne = false;
  function isLabelled({ start, end }: Span, words: RegExp): boolean {
    const digits = digitsOf(text.slice(start, end));
    if (numbers.has(digits)) return true;
    const before = text.slice(Math.max(0, start - LABEL_REACH), start);
    if (!words.test(before) && !words.test(withWordsApart(before))) {
      passedOver.add(digits);
      return false;
    }
    numbers.add(digits);
    listed.push(digits);
    hasMissedOne ||= passedOver.has(digits);
    return true;
  }
  const found = [...FINDERS[type](text, isLabelled)];
  // Search again if a number was skipped before a later label identified it.
  return hasMissedOne ? [...FINDERS[type](text, isLabelled)] : found;
}
