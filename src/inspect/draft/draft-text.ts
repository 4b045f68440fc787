import type { Doubt, Draft } from "./doubt.js";

const INDENT = "  ";
const COMMENT_WIDTH = 100;
const MAX_REASONS = 3;
/** What could end a comment's line in some editor or parser, or change how a terminal shows it. */
const UNSAFE = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;
const WRAPPED_LINE = new RegExp(`\\S.{0,${COMMENT_WIDTH - 1}}(?= |$)|\\S+`, "g");

/**
 * The config as JSON, with each doubt as comments at its key. Every member of an object with comments ends in a comma,
 * so that any alternative can be uncommented as it is. With no doubts, the text is plain JSON.
 */
export function draftText({ config, doubts }: Draft): string {
  return linesOf(config, "", doubts).join("\n");
}

/** `prefix` is the value's key and a dot, or empty for the whole config. */
function linesOf(value: unknown, prefix: string, allDoubts: Doubt[]): string[] {
  const doubts = allDoubts.filter(({ key }) => key.startsWith(prefix));
  if (doubts.length === 0) return JSON.stringify(value, undefined, INDENT).split("\n").map(escaped);

  const members = new Map<string, unknown>(Object.entries(value ?? {}).filter(([, member]) => member !== undefined));
  const doubtedNames = doubts.map(({ key }) => key.slice(prefix.length).split(".")[0]!);
  // The long list of pins goes last, so that no doubt is below it.
  const names = [...new Set([...members.keys(), ...doubtedNames])];
  names.sort((a, b) => Number(a === "columns") - Number(b === "columns"));

  const lines = names.flatMap((name) => {
    const key = prefix + name;
    const member = members.get(name);
    const own = doubts.filter((doubt) => doubt.key === key);
    const isWritten = member !== undefined || doubts.some((doubt) => doubt.key.startsWith(`${key}.`));
    const written = isWritten ? `${JSON.stringify(name)}: ${linesOf(member, `${key}.`, doubts).join("\n")},` : "";
    return [...reasonLines(own), ...written.split("\n").filter(Boolean), ...alternativeLines(own, name, member)];
  });
  return ["{", ...lines.map((line) => INDENT + line), "}"];
}

function reasonLines(doubts: Doubt[]): string[] {
  const reasons = [...new Set(doubts.map(({ reason }) => reason))];
  const shown = reasons.slice(0, MAX_REASONS);
  if (reasons.length > shown.length) shown.push(`And ${reasons.length - shown.length} more.`);
  return shown.flatMap((reason) => escaped(reason).match(WRAPPED_LINE) ?? []).map((line) => `// ${line}`);
}

function alternativeLines(doubts: Doubt[], name: string, chosen: unknown): string[] {
  const values = new Set(doubts.flatMap(({ alternatives }) => alternatives.map((value) => JSON.stringify(value))));
  values.delete(JSON.stringify(chosen));
  return [...values].map((value) => `// ${JSON.stringify(name)}: ${escaped(value)},`);
}

/** Uses JSON's escapes, so that an alternative keeps its value. */
function escaped(text: string): string {
  return text.replace(UNSAFE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}
