import { collected, command, wholeNumber } from "./program.js";

export function addSearchCommands(): void {
  command(
    "search [query...]",
    "search the documents",
    [
      `search 'turbine "serial number" -draft'`,
      "search 'transform* OR rectifier' --type pdf --since 2026-01-01 --json",
    ],
    async () => (await import("../commands/search.js")).search,
  )
    .option("--pipeline <id>", "only this pipeline's")
    .option("--type <type>", "a media type or an extension")
    .option("--author <words>", "words of the author's name")
    .option("--field <name=value>", "a field that a workflow has set; may be given again", collected)
    .option("--since <date>", "made on or after this day or time")
    .option("--until <date>", "made up to the end of this day, or before this time")
    .option("--limit <n>", "how many hits", wholeNumber, 10)
    .option("--after <place>", "go on from the page before")
    .option("--json", "print JSON")
    .showHelpAfterError("(to exclude a word, quote the whole query, or put -- before it)");

  command(
    "reindex",
    "rebuild the search index from MongoDB, while searches go on",
    ["reindex"],
    async () => (await import("../commands/search.js")).reindex,
  );
}
