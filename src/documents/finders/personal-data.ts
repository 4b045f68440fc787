import { isIPv4, isIPv6 } from "node:net";
import { countrySpecs } from "ibantools";
import type { Span } from "../../schema/linear-regex.js";
import type { EntityType } from "../../schema/workflow.js";
import { merged } from "./matches.js";

// Every repeat in these patterns is bounded, so they run in linear time.

/** The digits of numbers that are personal, by type. They are then found bare too. */
export type Known = Partial<Record<EntityType, string[]>>;

type Finder = (text: string, isLabelled: (span: Span, label: RegExp) => boolean) => Iterable<Span>;

const LABEL_REACH = 48;
/** Scripts with no capitals have no spaces either, or none that a number must keep. */
const WORDLY = String.raw`[\p{Lu}\p{Ll}\p{N}]`;
/** `marks` join digits into a longer number. */
const standing = (marks: string, ...patterns: string[]): string =>
  String.raw`(?<!${WORDLY}-?|\d[${marks}])(?:${patterns.join("|")})(?!(?!e?xt?\.? ?\d)${WORDLY}|[-${marks}]\d)`;
const label = (words: string): RegExp => new RegExp(String.raw`(?<!\p{L})(?:${words})(?!\p{L})\D{0,30}$`, "iu");
const digitsOf = (text: string): string => text.replace(/\D/g, "");
const spanOf = ({ index, 0: text }: RegExpExecArray): Span => ({ start: index, end: index + text.length });

const MAILBOX = /[\p{L}\p{N}_][\p{L}\p{N}._%+'-]{0,63}$/u;
const DOMAIN = /(?:@|%40)(?:[\p{L}\p{N}][\p{L}\p{N}-]{0,62}\.){1,8}\p{L}[\p{L}\p{N}-]{0,22}\p{L}/gu;

function* emails(text: string): Generator<Span> {
  for (const found of text.matchAll(DOMAIN)) {
    const mailbox = MAILBOX.exec(text.slice(Math.max(0, found.index - 64), found.index));
    // `logo@2x.png` is a picture.
    if (mailbox && !/\.(png|jpe?g|gif|svg|webp)$/i.test(found[0]))
      yield { start: found.index - mailbox[0].length, end: spanOf(found).end };
  }
}

const SSN =
  /(?<!\d|(?<!\D(?:19|20)\d)\d[-.])\d{3}(?:(?: ?-\s?)\d\d(?: ?-\s?)\d{4}(?!\d)|(?:\s\d\d\s|\.\d\d\.|\d\d)\d{4}(?!\d|[-.]\d))/g;
const SSN_HEADING = /\b(ssns?|social security)\b/i;
const CELL_EDGE = /^["\n\t,;|]?$/;
const SSN_LABEL = label(
  String.raw`ssns?|ss ?#|s\.s\.n?\.?|ss no|social|soc\.? sec|i?tin|taxpayer|tax id|sozialversicherungs\p{L}{0,8}|sécurité sociale`,
);

const ssns: Finder = function* (text, isLabelled) {
  const heading = text.search(SSN_HEADING);
  for (const found of text.matchAll(SSN)) {
    const span = spanOf(found);
    // Numbers from 900 on are taxpayers' numbers, and as private.
    const isPossible = !/^(000|666)|^\d{3}00|0000$/.test(digitsOf(found[0]));
    const isInRow =
      /\d $/.test(text.slice(Math.max(0, span.start - 2), span.start)) ||
      /^ \d/.test(text.slice(span.end, span.end + 2));
    const isPlain = found[0].includes("-") || (/\D/.test(found[0]) && !isInRow);
    // A column has its label only once.
    const isInColumn =
      heading >= 0 &&
      heading < span.start &&
      [text.charAt(span.start - 1), text.charAt(span.end)].every((edge) => CELL_EDGE.test(edge));
    if (isLabelled(span, isPossible && (isPlain || isInColumn) ? /(?:)/ : SSN_LABEL)) yield span;
  }
};

function* ibans(text: string): Generator<Span> {
  for (const { index, 1: country } of text.matchAll(/(?<![\p{N}])(?=([A-Za-z]{2}) ?\d\d)/gu)) {
    const length = countrySpecs[country!.toUpperCase()]?.chars;
    const found =
      length &&
      new RegExp(String.raw`^[a-z\d](?:[\s.-]{0,2}[a-z\d]){${length - 1}}(?!\d)`, "i").exec(
        text.slice(index, index + 3 * length),
      );
    if (!found) continue;
    const plain = found[0].replace(/[\s.-]/g, "");
    const remainder = [...plain.slice(4), ...plain.slice(0, 4)].reduce(
      (rest, mark) => Number(`${rest}${parseInt(mark, 36)}`) % 97,
      0,
    );
    if (remainder === 1) yield { start: index, end: index + found[0].length };
  }
}

const CARD_START = /(?<![\p{N}+]|\d\.|\p{N}-)(?=[2-6]\d{3})/gu;
/** As cards are printed, the longest first. */
const CARD_SHAPES = [
  [4, 4, 4, 4, 3],
  [4, 4, 4, 4],
  [4, 6, 5],
  [4, 4, 4, 3],
  [4, 6, 4],
  [4, 4, 4, 2],
  [4, 4, 4, 1],
]
  .map((groups) => groups.map((size) => String.raw`\d{${size}}`).join(String.raw`(?:\s{1,2}| ?[-.]\s?)`))
  .concat(String.raw`\d{13,19}`)
  .map((shape) => new RegExp(String.raw`${shape}(?!\d)`, "y"));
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

const IPV4 = /(?<![\p{Lu}\p{Ll}\p{N}]|\d\.)\d{1,3}(?:\.\d{1,3}){3}(?![\p{Lu}\p{Ll}\p{N}]|\.\d)/gu;
const IPV6 =
  /(?<![\p{Lu}\p{Ll}\p{N}]|[\d:]:)(?:[\da-f]{0,4}:){2,7}(?:\d{1,3}(?:\.\d{1,3}){3}|[\da-f]{1,4}|(?<=::))(?![\p{Lu}\p{Ll}\p{N}])/giu;
const VERSION = /(?<!\p{L})(?:versi[oó]ne?|ver|v|release|build|firmware|section|chapter|kapitel|abschnitt|§)\W{0,3}$/iu;

function* ips(text: string): Generator<Span> {
  for (const found of text.matchAll(IPV4))
    if (isIPv4(found[0]) && !VERSION.test(text.slice(Math.max(0, found.index - 16), found.index))) yield spanOf(found);
  for (const found of text.matchAll(IPV6)) if (isIPv6(found[0]) && /\d/.test(found[0])) yield spanOf(found);
}

const MORE_DIGITS = String.raw`(?:(?:[ .]| ?[-/] ?)?\d){4,12}`;
const WRAPPED_DIGITS = String.raw`(?:(?:[\s.]| ?[-/]\s?)?\d){4,12}`;
const PHONE = new RegExp(
  [
    // With a country code, and as in North America. These are clear enough to be found in a row of a CSV file.
    standing(
      ".",
      String.raw`\+ ?[1-9]\d{0,2}[\s.-]{0,3}(?:\(\d{1,4}\)[\s.-]?)?\d${WRAPPED_DIGITS}`,
      String.raw`\(\+\d{1,3}\)\s?\d${WRAPPED_DIGITS}`,
      String.raw`(?:1[ .-]?)?(?:\([2-9]\d\d\)[\s-]?|[2-9]\d\d(?:[ ./]|-\s?))\d{3}(?:[ .]|-\s?)\d{4}`,
    ),
    // With a trunk prefix.
    standing(
      ".",
      String.raw`(?<!\d[ /])00 ?[1-9]\d{0,2}[ (.-]{1,3}(?:\d{1,4}\)[ .-]?)?\d${MORE_DIGITS}`,
      String.raw`(?<!\d[ /])0[1-9]\d{0,3}(?:[ .]| ?[-/] ?)\d${MORE_DIGITS}`,
      String.raw`\(0\d{1,4}\)\s?\d${MORE_DIGITS}`,
    ),
  ].join("|"),
  "gu",
);
const ANY_NUMBER = new RegExp(standing(".,/", String.raw`(?:\(\d{2,4}\) ?)?\d\d${MORE_DIGITS}`), "gu");
const PHONE_LABEL = label(
  String.raw`t[eé]l\p{L}{0,10}|tlf|tfno|phone|ph|mobil\p{L}{0,7}|mob|m[oó]vil|cell\p{L}{0,5}|celular|fax|handy\p{L}{0,6}|portable|whatsapp|hotline|call|ring|dial|text me|ruf\p{L}{0,7}|durchwahl|appele?[rz]?|joindre|ll[aá]m\p{L}{1,6}|chiama\p{L}{0,3}`,
);
const DATE = /^(\d\d?[./-]\d\d?[./-](\d\d){1,2}|\d{4}[./-]\d\d[./-]\d\d)(?![./-]?\d)/;

const phones: Finder = (text, isLabelled) => {
  const spans: Span[] = [];
  for (const [pattern, least] of [
    [PHONE, 9],
    [ANY_NUMBER, 7],
  ] as const) {
    for (const { index, 0: found } of text.matchAll(pattern)) {
      const number = withoutNeighbours(found);
      const span = { start: index, end: index + number.length };
      if (digitsOf(number).length < least || digitsOf(number).length > 15 || DATE.test(number)) continue;
      if (pattern === PHONE ? !/^\d{3}-\d\d-\d{4}$|^\d{5}-\d{4}$/.test(number) : isLabelled(span, PHONE_LABEL))
        spans.push(span);
    }
  }
  // A piece of an account's number looks like one, and taking it out would hide the rest from its own search.
  const accounts = spans.length > 0 ? merged([...ibans(text), ...cards(text)]) : [];
  let next = 0;
  return merged(spans).filter(({ start, end }) => {
    while (next < accounts.length && accounts[next]!.end < end) next++;
    return !(accounts[next] && accounts[next]!.start <= start);
  });
};

/** A match may have run on into the next number. */
function withoutNeighbours(found: string): string {
  const [line = ""] = found.split("\n");
  const number = digitsOf(line).length > 10 ? line.replace(/\D+$/, "") : found;
  return digitsOf(number).length > 15 && /\d\D+\d+$/.test(number)
    ? withoutNeighbours(number.replace(/\D+\d+$/, ""))
    : number;
}

const FINDERS: Record<EntityType, Finder> = {
  email: emails,
  ssn: ssns,
  iban: ibans,
  card: cards,
  ip: ips,
  phone: phones,
};

const sets = new WeakMap<string[], Set<string>>();

/** The text is in plain form. What a label or a clear form gives away is added to `known`. */
export function findPersonalData(text: string, type: EntityType, known: Known): Span[] {
  const listed = (known[type] ??= []);
  const numbers = sets.get(listed) ?? sets.set(listed, new Set(listed)).get(listed)!;
  const find = (): Span[] => [
    ...FINDERS[type](text, ({ start, end }, words) => {
      const digits = digitsOf(text.slice(start, end));
      if (words.test(text.slice(Math.max(0, start - LABEL_REACH), start)))
        if (numbers.size < numbers.add(digits).size) listed.push(digits);
      return numbers.has(digits);
    }),
  ];
  const [before, found] = [numbers.size, find()];
  if (numbers.size === before) return found;
  // It may have stood earlier with no label.
  return find();
}
