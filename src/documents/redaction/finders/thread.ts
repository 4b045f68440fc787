import type { Span } from "../../../lib/linear-regex.js";

export interface Line extends Span {
  /** The line without its `>` quote markers. */
  text: string;
  textStart: number;
  /** 0 for the latest message, 1 for the one that it answers, and so on. */
  level: number;
  /** The line introduces a message, as "On Monday, Ann wrote:" does, and was not written by that message's author. */
  isHeader: boolean;
}

const MAX_HEADER_CHARACTERS = 300;
const MAX_HEADERS = 6;
const MAX_DEPTH = 50;
const SEPARATOR =
  /^(-{2,} ?(original message|forwarded message|urspr[üu]ngliche nachricht|original-?nachricht|weitergeleitete nachricht|message d['’]origine|message (transf[ée]r[ée]|original)|mensaje (original|reenviado)|messaggio (originale|inoltrato)|mensagem (original|encaminhada)|oorspronkelijk bericht) ?-{2,}|begin forwarded message:|anfang der weitergeleiteten nachricht:)$/i;
const WROTE = "(wrote|writes|schrieb|a écrit|escribió|ha scritto|escreveu|schreef).{0,120}:$";
const ATTRIBUTION = new RegExp(String.raw`^(?=.*(\d\d|@)|(on|am|le|el|il|em|op) .*,).*${WROTE}`, "iu");
const ATTRIBUTION_START = /^(on|am|le|el|il|em|op) .*\d/i;
const FROM = /^\*?(from|von|de|da|van) ?:/i;
const HEADER =
  /^\*?(from|von|de|da|van|sent|date|gesendet|datum|envoyé|enviad[oa]( el| em)?|fecha|inviato|data|verzonden|to|an|à|a|para|aan|cc|subject|betreff|objet|asunto|assunto|oggetto|onderwerp|importance|reply-to) ?:/i;
export const RULE = /^[-_=*]{3,}$/;

/** The lines of an e-mail that are not blank, each with the message that it belongs to. */
export function threadLines(content: string): Line[] {
  const lines = [...content.matchAll(/^.*$/gm)].flatMap(({ index, 0: whole }) => {
    const marks = /^[> \t]*/.exec(whole)![0];
    const depth = Math.min(MAX_DEPTH, marks.split(">").length - 1);
    const text = whole.slice(marks.length).trimEnd();
    return text
      ? {
          start: index,
          end: index + whole.length,
          text,
          textStart: index + marks.length,
          depth,
          level: depth,
          isHeader: false,
        }
      : [];
  });
  const headOf = (i: number): string =>
    lines[i] && lines[i].text.length <= MAX_HEADER_CHARACTERS ? lines[i].text : "";
  /** Mail programs quote the headers in any order. A timetable has Date, From and To too, so it takes four then. */
  function startsBlock(i: number): boolean {
    if (!HEADER.test(headOf(i)) || !HEADER.test(headOf(i + 1))) return false;
    if (FROM.test(headOf(i))) return [2, 3].some((more) => HEADER.test(headOf(i + more)));
    const headers: string[] = [];
    for (let at = i; at < i + MAX_HEADERS && HEADER.test(headOf(at)); at++) headers.push(headOf(at));
    return headers.length >= 4 && headers.some((header) => FROM.test(header));
  }

  /** How many lines from here introduce an earlier message. */
  function headerAt(i: number): number {
    let end = i;
    if (ATTRIBUTION.test(headOf(i))) return 1;
    if (
      ATTRIBUTION_START.test(headOf(i)) &&
      !ATTRIBUTION_START.test(headOf(i + 1)) &&
      ATTRIBUTION.test(`${headOf(i)} ${headOf(i + 1)}`) &&
      !/[.!?]$/.test(headOf(i))
    )
      return 2;
    if (SEPARATOR.test(headOf(i)) || (RULE.test(headOf(i)) && startsBlock(i + 1))) end++;
    else if (!startsBlock(i)) return 0;
    while (HEADER.test(headOf(end))) end++;
    return end - i;
  }

  // For each quote depth, how many earlier messages began at that depth without an extra `>`.
  const unmarked: number[] = [];
  for (let i = 0; i < lines.length;) {
    const { depth } = lines[i]!;
    const length = headerAt(i);
    const isMarked = (lines[i + length]?.depth ?? 0) > depth;
    // Headers at the very top are the message's own.
    if (length > 0 && !isMarked && (i > 0 || !startsBlock(i))) unmarked[depth] = (unmarked[depth] ?? 0) + 1;
    const level =
      depth + unmarked.slice(0, depth + 1).reduce((sum, count) => sum + count, 0) + Number(length > 0 && isMarked);
    for (const end = i + Math.max(1, length); i < end; i++) Object.assign(lines[i]!, { level, isHeader: length > 0 });
  }
  return lines;
}
