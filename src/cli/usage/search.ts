import { type Command, Option } from "commander";
import { collected, command, wholeNumber } from "./program.js";

/** Adds the options that narrow a search, beside `--pipeline`. */
export function withSearchFilters(target: Command): Command {
  return target
    .option("--type <type>", "a media type or an extension")
    .option("--author <words>", "words of the author's name")
    .option("--tag <tag>", "a tag that it has; may be given again", collected)
    .option("--field <name=value>", "a field that a workflow or a user has set; may be given again", collected)
    .option("--language <code>", "its language, such as de")
    .option("--partial", "only documents of which a part is not searchable")
    .option("--since <date>", "made on or after this day or time")
    .option("--until <date>", "made up to the end of this day, or before this time");
}

export function addSearchCommands(): void {
  const search = command(
    "search [query...]",
    "search the documents",
    [
      `search 'turbine "serial number" -draft'`,
      "search 'how often must a valve be inspected?'",
      "search 'transform* OR rectifier' --type pdf --since 2026-01-01 --sort date --json",
    ],
    async () => (await import("../commands/search.js")).search,
  ).option("--pipeline <id>", "only this pipeline's");
  withSearchFilters(search)
    .option("--similar <id>", "documents that are like this one")
    .addOption(new Option("--match <words>", "`all` gives no partial matches").choices(["all", "some"]))
    .addOption(new Option("--sort <order>", "the order of the hits").choices(["relevance", "date", "name"]))
    .option("--limit <n>", "how many hits", wholeNumber, 10)
    .option("--after <place>", "go on from the page before")
    .option("--json", "print JSON")
    .showHelpAfterError("(to exclude a word, quote the whole query, or put -- before it)");

  command(
    "reindex",
    "rebuild the search index from MongoDB, while searches go on",
    ["reindex"],
    async () => (await import("../commands/reindex.js")).reindex,
  );
}
