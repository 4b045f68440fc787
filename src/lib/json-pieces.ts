const PIECE_LENGTH = 256 * 1024;

/** `JSON.stringify(text)` in pieces. Escapes can make the whole six times as long as the text. */
export function* jsonPiecesOf(text: string): Generator<string> {
  yield '"';
  for (let start = 0, end; start < text.length; start = end) {
    end = start + PIECE_LENGTH;
    const splitsPair = (text.codePointAt(end - 1) ?? 0) > 0xffff;
    if (splitsPair) end++;
    yield JSON.stringify(text.slice(start, end)).slice(1, -1);
  }
  yield '"';
}
