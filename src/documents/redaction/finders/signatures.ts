import type { Span } from "../../../lib/linear-regex.js";
import { type Line, RULE, threadLines } from "./thread.js";

const MAX_LINES = 16;
const MAX_LINE_CHARACTERS = 140;

const FAREWELLS = [
  String.raw`(with )?((very )?best|kind(est)?|warm(est)?) (regards|wishes)|regards|rgds|br|best|all the best|(yours )?(sincerely|faithfully|truly|respectfully)( yours)?|yours|cordially|warmly|cheers|take care|(talk|speak)( to you)? soon|(lots of )?love|hugs`,
  String.raw`(mit )?(\p{L}{3,14} )?gr(ü|u|ue)(ß|ss)(en?)?( aus \p{L}{2,20})?|mfg|[lv]g|hochachtungsvoll|alles (liebe|gute)|bis (bald|dann|morgen)`,
  String.raw`(bien |très )?(cordialement|amicalement|sincèrement)|cdlt|bien à (vous|toi)|(\p{L}{5,12} )?salutations( \p{L}{5,12})?|amitiés|bises|bisous|bonne (journée|soirée)|à (bientôt|demain|plus)`,
  String.raw`(un |reciban? un )?(cordial |fuerte )?(saludos?|abrazos?)( cordial(es)?)?|(muy )?atentamente|cordialmente|besos|hasta (pronto|luego)`,
  String.raw`((cordiali|distinti) )?saluti|a presto|un (saluto|abbraccio)|atenciosamente|(com os melhores )?cumprimentos|(um )?abraços?|(met )?(\p{L}{5,12} )?groet(en|jes)?|(med )?(vänliga hälsningar|venlig hilsen|vennlig hilsen)|mvh|pozdrawiam|z poważaniem`,
].join("|");
const THANKS = String.raw`(many |with )?thanks?( you)?( (again|a lot|so much|very much|in advance))?|thx|(vielen |besten |herzlichen )?danke?( im voraus)?|merci( (beaucoup|encore|d['’]avance))?|(muchas )?gracias|grazie( mille)?|obrigad[oa]|bedankt`;
const PHRASE = `(?:${FAREWELLS}|${THANKS})`;
const SIGN_OFF = new RegExp(
  String.raw`^${PHRASE}(?:(?:,| and| und| et| y| e| &| /) ${PHRASE})?(?:[,.!]{0,3}|[,!.]? (?:[-–—] ?)?(?<name>.{1,40}))$`,
  "iu",
);
const ONLY_THANKS = new RegExp(`^(?:${THANKS})[.!]*$`, "iu");
const DEVICE =
  /^(sent (from|via|with|using) |get outlook for|von (meinem|unterwegs).{0,50}gesendet|(gesendet|diese nachricht wurde) (von|mit) |envoyé (de|depuis|à partir de) |enviado (desde|do|de|del) |inviato da|verstuurd vanaf|verzonden (vanaf|met)|outlook (für|pour|para) )/i;
const DEVICE_NAME =
  /phone|pad\b|android|galaxy|samsung|blackberry|pixel|huawei|xperia|mobil|móvil|handy|tablet|device|gerät|outlook|mail|windows|\bapp\b|unterwegs/i;
const MAX_NOTE_WORDS = 6;
const DELIMITER = /^(--|—|__)$/;
const POSTSCRIPT = /^p\.? ?(p\.? ?)?[sd]\b/i;
const LEGAL =
  /confiden[tc]|vertraulich|privileged|disclaimer|intended (solely |only )?(for|recipient)|destinata[ir]|riservat|before printing|aviso legal/i;
const CONTACT = /@|www\.|https?:|\d[\d ().\-/]{6,}\d/;
const NAME =
  /^(?:[-–—~/] ?)?(?:(?:Deine?|Eure?|Euer|Ihre?|i\. ?A\.) )?\p{Lu}[\p{L}'’-]{0,24}(?:\.? (?:\p{Lu}[\p{L}'’-]{0,24}|van|von|de|del|der|da|di|la|&|und|and|et|y)){0,4}(?:(?<=(?<!\p{L})\p{Lu})\.)?(?:(?:, | [|·•–-] | \().{2,100})?$/u;
const LIST_ITEM = /^(?:[-*•] |\d{1,2}[.)] )/;

/** The closing block of each message in a thread, as whole lines. */
export function findSignatures(content: string): Span[] {
  const messages: Line[][] = [];
  let last: Line | undefined;
  for (const line of threadLines(content)) {
    if (!line.isHeader)
      (last && !last.isHeader && last.level === line.level ? messages.at(-1)! : messages[messages.push([]) - 1]!).push(
        line,
      );
    last = line;
  }
  return messages.flatMap((lines) => {
    const [first, end] = signatureIn(lines.map(({ text }) => text));
    return first < end ? { start: lines[first]!.start, end: lines[end - 1]!.end } : [];
  });
}

function signatureIn(lines: string[]): [first: number, end: number] {
  // A postscript or a legal notice may follow the signature.
  const ends = lines.flatMap((line, i) =>
    i > 0 && i >= lines.length - 2 * MAX_LINES && (POSTSCRIPT.test(line) || (LEGAL.test(line) && !isShort(line)))
      ? i
      : [],
  );
  for (let end of [...ends, lines.length]) {
    while (end > 0 && (RULE.test(lines[end - 1]!) || (end < lines.length && LEGAL.test(lines[end - 1]!)))) end--;
    const first = firstLineOf(lines.slice(Math.max(0, end - MAX_LINES - 1), end));
    if (first !== undefined) return [Math.max(0, end - MAX_LINES - 1) + first, end];
  }
  return [0, 0];
}

/** The index of the signature's first line, if there is a signature. `lines[0]` always counts as message body. */
function firstLineOf(lines: string[]): number | undefined {
  const delimiter = lines.findLastIndex((line, i) => i > 0 && i < lines.length - 1 && DELIMITER.test(line));
  let from = delimiter > 0 ? delimiter : lines.length;
  while (from > 1 && (isShort(lines[from - 1]!) || isSignOff(lines[from - 1]!) || isDeviceNote(lines[from - 1]!)))
    from--;
  const tail = lines.map((line, i) => ({ line, i })).slice(from);
  const isAlone = (i: number): boolean => i === lines.length - 1;
  const signOff = tail.findLast(({ line, i }) => isSignOff(line) && !(isAlone(i) && ONLY_THANKS.test(line)));
  // With no sign-off, a name must follow a finished sentence. After a colon it would start an address or a list.
  const name = tail.find(({ line, i }) => {
    const rest = lines.slice(i + 1).filter((other) => !isDeviceNote(other));
    const isPlaced =
      /[.!?)…"]$/.test(lines[i - 1]!) &&
      !LIST_ITEM.test(lines[i - 1]!) &&
      !tail.some((other) => other.i < i && other.line.endsWith(":")) &&
      (i === from || !lines[from - 1]!.endsWith(":"));
    return (
      isPlaced &&
      NAME.test(line) &&
      !isSignOff(line) &&
      (rest.length < 3 ? !rest.some((other) => LIST_ITEM.test(other)) : rest.some((other) => CONTACT.test(other)))
    );
  });
  const marks = [delimiter, signOff?.i ?? name?.i, tail.find(({ line }) => isDeviceNote(line))?.i].filter(
    (i): i is number => i !== undefined && i > 0,
  );
  return marks.length > 0 ? Math.min(...marks) : undefined;
}

/** A line such as "Sent from my iPhone". A sentence of the message may start with the same words. */
function isDeviceNote(line: string): boolean {
  if (!DEVICE.test(line)) return false;
  const [firstClause = ""] = line.split(/[,;.] /);
  if (DEVICE_NAME.test(firstClause)) return true;
  return line.split(" ").length <= MAX_NOTE_WORDS && !line.endsWith(".");
}

function isSignOff(line: string): boolean {
  const found = line.length < 100 ? SIGN_OFF.exec(line) : null;
  return found !== null && (found.groups!.name === undefined || NAME.test(found.groups!.name));
}

/** Whether the line looks like a name, title, address or motto, rather than a sentence of the message. */
function isShort(line: string): boolean {
  const smallWords = line.split(" ").filter((word) => /^\p{Ll}[\p{L}'’]*[,.!?:]?$/u.test(word)).length;
  const endsSentence = /[?!]$|(?<!\b(Inc|Ltd|Co|Corp|Jr|Sr|St|Dr|\p{L}))\.$/u.test(line);
  return line.length <= MAX_LINE_CHARACTERS && smallWords < (endsSentence ? 1 : 6);
}
