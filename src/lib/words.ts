import { distance } from "fastest-levenshtein";

/** Users' text as it appears in a message: quoted, escaped and short. */
export function quote(text: string, maxLength = 200): string {
  return JSON.stringify(text.length > maxLength ? `${text.slice(0, maxLength)}…` : text);
}

export function quoteAll(texts: Iterable<string>, maxItems = 20): string {
  const all = [...texts];
  const shown = all.slice(0, maxItems).map((text) => quote(text, 80));
  return shown.join(", ") + (all.length > maxItems ? ` and ${all.length - maxItems} more` : "");
}

/** As in `1,234,567`. It avoids `toLocaleString` where it can, whose first call takes 10 ms to load the locale. */
export function formatCount(count: number): string {
  if (!Number.isSafeInteger(count)) return count.toLocaleString("en-US");
  return String(count).replace(/\B(?=(\d{3})+$)/g, ",");
}

export function plural(count: number, noun: string): string {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** The known word that `word` is most likely a typo of. */
export function nearest(word: string, known: Iterable<string>): string | undefined {
  let best: string | undefined;
  let bestDistance = Math.max(2, word.length / 2) + 0.5;
  for (const candidate of known) {
    const apart = distance(word.toLowerCase(), candidate.toLowerCase());
    if (apart < bestDistance) {
      best = candidate;
      bestDistance = apart;
    }
  }
  return best;
}

export function matchesAny(text: string, patterns: RegExp[]): boolean {
  return patterns.some((pattern) => pattern.test(text));
}
