import { Type } from "@sinclair/typebox";
import { quote } from "../../lib/words.js";
import { asList, textOrList } from "../config/building-blocks.js";
import type { Fault } from "../config/fault.js";

/** The keys that choose among a source's files. Every source of files has them, and its handler need not read them. */
export const selectionKeys = {
  pattern: Type.Optional(
    textOrList({
      description:
        "[Which files](files.md#choosing-files) to take: a glob or several, in any letter case. Default: all.",
      examples: ["*.csv"],
    }),
  ),
  exclude: Type.Optional(
    textOrList({ description: "Which files to leave out, even if `pattern` takes them.", examples: ["drafts/**"] }),
  ),
};

export interface SelectionOptions {
  pattern?: string | string[];
  exclude?: string | string[];
}

/** What other programs' globs have. Taken literally, it would choose other files than were meant. */
const FOREIGN_SYNTAX = [
  { form: /\{[^{},]*,[^{}]*\}/, name: "alternatives in braces", hint: 'Give a list, as in ["*.csv", "*.tsv"].' },
  { form: /\[[!^]?(\w-\w)+\]/, name: "a range in brackets", hint: "Write ? for any one character." },
  { form: /\\/, name: "a backslash", hint: "Write / between folders, and ? for any one character." },
];

export function* selectionFaults(key: keyof SelectionOptions, options: SelectionOptions): Generator<Fault> {
  for (const glob of asList(options[key])) {
    const foreign = FOREIGN_SYNTAX.find(({ form }) => form.test(glob));
    if (!foreign) continue;
    const message = `${quote(glob)} has ${foreign.name}, but only *, ** and ? are wildcards`;
    yield { at: ["source", key], message, hint: foreign.hint };
  }
}
