/** From here on come the scripts that put no spaces between words. */
const FIRST_UNSPACED = 0x2e80;
const WORD_CHARACTER = /[\p{L}\p{N}\p{M}]/u;
const IS_WORD = Uint8Array.from({ length: FIRST_UNSPACED }, (_, code) =>
  Number(WORD_CHARACTER.test(String.fromCharCode(code))),
);
/** These join words into one token, as in `17.5`, `A-17` and `jo.anna@example.org`. */
const JOINERS = ".-_@+";
/** These join only digits, as in `10:17` and `17/06`. */
const DIGIT_JOINERS = ":/";

function isWordAt(text: string, at: number): boolean {
  if (at < 0 || at >= text.length) return false;
  const code = text.charCodeAt(at);
  return code < FIRST_UNSPACED && IS_WORD[code] === 1;
}

/** False between two letters or digits. */
export function isWordEdge(text: string, at: number): boolean {
  return !isWordAt(text, at) || !isWordAt(text, at - 1);
}

/** Whether a part of the text, which starts and ends at the edges of words, is not part of a longer token. */
export function isWholeToken(text: string, { start, end }: { start: number; end: number }): boolean {
  return !joins(text, start - 1) && !joins(text, end);
}

function joins(text: string, at: number): boolean {
  if (!isWordAt(text, at - 1) || !isWordAt(text, at + 1)) return false;
  return JOINERS.includes(text[at]!) || (DIGIT_JOINERS.includes(text[at]!) && /\d.\d/.test(text.slice(at - 1, at + 2)));
}
