import { Type } from "@sinclair/typebox";
import { textOrList } from "../config/building-blocks.js";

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
