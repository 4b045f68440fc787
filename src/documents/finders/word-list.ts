import type { Span } from "../../schema/linear-regex.js";

interface Node {
  isEnd?: true;
  next: Map<string, Node>;
}

/** Chinese and Japanese have no spaces, so each of their characters counts as a word. */
const WORD =
  /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]|(?:(?![\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}])[\p{L}\p{N}\p{M}]){1,1000}/gu;

/** As the index folds it, since any spelling that is left could be searched for. */
function folded(word: string): string {
  return word.normalize("NFKD").replace(/\p{M}/gu, "").toUpperCase().toLowerCase();
}

/** Finds whole words and phrases, whatever stands between a phrase's words. Its time does not grow with the list. */
export function wordFinder(phrases: string[]): (text: string) => Span[] {
  const root: Node = { next: new Map() };
  for (const phrase of phrases) {
    let node = root;
    for (const word of (phrase.match(WORD) ?? []).map(folded))
      node = node.next.get(word) ?? node.next.set(word, { next: new Map() }).get(word)!;
    node.isEnd = true;
  }
  return (text) => {
    const spans: Span[] = [];
    let open: { start: number; node: Node }[] = [];
    for (const { index, 0: word } of text.matchAll(WORD)) {
      const key = folded(word);
      open = [...open, { start: index, node: root }].flatMap(({ start, node }) =>
        node.next.has(key) ? { start, node: node.next.get(key)! } : [],
      );
      for (const { start, node } of open) if (node.isEnd) spans.push({ start, end: index + word.length });
    }
    return spans;
  };
}
