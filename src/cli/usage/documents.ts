import type * as Documents from "../commands/documents.js";
import { collected, command, program, wholeNumber } from "./program.js";

export function addDocumentCommands(): void {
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

  const documents = program.command("documents").description("list, show, delete or reread documents");
  const documentCommands = (): Promise<typeof Documents> => import("../commands/documents.js");

  command(
    "list [pipeline]",
    "list documents with their states",
    ["documents list archive --state FAILED"],
    async () => (await documentCommands()).list,
    documents,
  )
    .option("--state <state>", "PROCESSED, SAVED or FAILED")
    .option("--json", "print JSON Lines");

  command(
    "show <id-or-pipeline> [name]",
    "print a document's metadata and text",
    ["documents show archive report.pdf"],
    async () => (await documentCommands()).show,
    documents,
  ).option("--json", "print JSON");

  for (const [usage, action, example, description] of [
    [
      "delete <id-or-pipeline> [name]",
      "remove",
      "delete archive report.pdf",
      "delete a file with its upload, members and index entries",
    ],
    [
      "retry <id-or-pipeline> [name]",
      "retry",
      "retry archive report.pdf",
      "read a document again, or all of a pipeline's that failed or are incomplete",
    ],
    [
      "reprocess <pipeline>",
      "reprocess",
      "reprocess archive",
      "take the documents through the current version of the workflow",
    ],
    [
      "adopt <pipeline>",
      "adopt",
      "adopt archive",
      "make MongoDB follow this store, and delete the documents that it lacks",
    ],
  ] as const) {
    command(usage, description, [`documents ${example}`], async () => (await documentCommands())[action], documents)
      .option("--config <file>", "the pipeline's config (default: the file of the last run)")
      .option("--json", "print the receipt");
  }

  command(
    "reindex",
    "rebuild the search index from MongoDB, while searches go on",
    ["reindex"],
    async () => (await import("../commands/search.js")).reindex,
  );
}
