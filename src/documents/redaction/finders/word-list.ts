import type { Span } from "../../../lib/linear-regex.js";
import { folded } from "./folded-letters.js";

interface Node {
  isEnd?: true;
  next: Map<string, Node>;
}

/** These scripts have no spaces, so each of their characters counts as a word. */
const UNSPACED = [
  "Han",
  "Hiragana",
  "Katakana",
  "Thai",
  "Lao",
  "Khmer",
  "Myanmar",
  "Tai_Le",
  "New_Tai_Lue",
  "Tai_Tham",
  "Tai_Viet",
]
  .map((script) => String.raw`\p{sc=${script}}`)
  .join("");
/** The marks that repeat or lengthen a kana belong to no one script. */
const OWN_WORD = String.raw`[${UNSPACED}\u3006\u3031-\u3035\u30fc\uff70]`;
const WORD = new RegExp(String.raw`${OWN_WORD}|(?!\p{M})(?:(?!${OWN_WORD})[\p{L}\p{Nd}\p{Nl}\p{M}]){1,1000}`, "gu");

const trees = new WeakMap<string[], Node>();

/** Finds whole words and phrases, whatever stands between a phrase's words. Its time does not grow with the list. */
export function wordFinder(phrases: string[]): (text: string) => Span[] {
  if (!trees.has(phrases)) trees.set(phrases, treeOf(phrases));
  const root = trees.get(phrases)!;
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

function treeOf(phrases: string[]): Node {
  const root: Node = { next: new Map() };
  for (const phrase of phrases) {
    let node = root;
    for (const word of (phrase.match(WORD) ?? []).map(folded))
      node = node.next.get(word) ?? node.next.set(word, { next: new Map() }).get(word)!;
    node.isEnd = true;
  }
  return root;
}
