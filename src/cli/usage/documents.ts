import { type Command, InvalidArgumentError, Option } from "commander";
import type { FileState, ListOrder } from "../../schema/documents/documents.js";
import type * as Changes from "../commands/document-changes.js";
import type * as Documents from "../commands/documents.js";
import { collected, command, program } from "./program.js";
import { withSearchFilters } from "./search.js";

const CONFIG_HELP = "the pipeline's config (default: the file of the last run)";

function fileState(text: string): FileState {
  const states: FileState[] = ["PROCESSED", "SAVED", "FAILED", "DELETED"];
  const state = states.find((one) => one === text.toUpperCase());
  if (state) return state;
  throw new InvalidArgumentError(`Give one of ${states.join(", ")}.`);
}

export function addDocumentCommands(): void {
  const documents = program.command("documents").description("list, show, tag, export, delete or reread documents");
  addReadingCommands(documents);
  addChangingCommands(documents);
}

function addReadingCommands(documents: Command): void {
  const reading = (usage: string, action: keyof typeof Documents, description: string, examples: string[]): Command =>
    command(usage, description, examples, async () => (await import("../commands/documents.js"))[action], documents);
  const withFilters = (listing: Command): Command =>
    listing
      .option("--state <state>", "PROCESSED, SAVED, FAILED or DELETED", fileState)
      .option("--tag <tag>", "only those with this tag; may be given again", collected)
      .option("--partial", "only those that are searchable in part");

  withFilters(
    reading("list [pipeline]", "list", "list documents with their states", [
      "documents list archive --state FAILED",
      "documents list --tag invoices --sort date",
    ]),
  )
    .option("--copies-of <id>", "only the others with this document's bytes")
    .addOption(
      new Option("--sort <order>", "by name, or the latest first by the file's own time or by when it was added")
        .choices(["name", "date", "added"] satisfies ListOrder[])
        .default("name"),
    )
    .option("--json", "print JSON Lines");

  reading("show <id-or-pipeline> [name]", "show", "print a document's metadata and text", [
    "documents show archive report.pdf",
  ]).option("--json", "print JSON");

  reading("download <id-or-pipeline> [name]", "download", "print the bytes of a file or of a member", [
    "documents download archive mail.zip/june.eml > june.eml",
  ]).option("--config <file>", CONFIG_HELP);

  withFilters(
    reading("export <pipeline>", "exportAll", "print documents as JSON Lines, with their text by page", [
      "documents export archive > archive.jsonl",
    ]),
  );
}

function addChangingCommands(documents: Command): void {
  const changing = (usage: string, action: keyof typeof Changes, description: string, examples: string[]): Command =>
    command(
      usage,
      description,
      examples,
      async () => (await import("../commands/document-changes.js"))[action],
      documents,
    )
      .option("--config <file>", CONFIG_HELP)
      .option("--json", "print the receipt");

  changing("tag <id-or-pipeline> [name]", "tag", "add or remove a file's tags and fields", [
    "documents tag archive report.pdf --tag paid --remove-tag open --field customer=Acme",
  ])
    .option("--tag <tag>", "a tag to add; may be given again", collected)
    .option("--field <name=value>", "a field to set; may be given again", collected)
    .option("--remove-tag <tag>", "a tag to remove; may be given again", collected)
    .option("--remove-field <name>", "a field to remove; may be given again", collected)
    .option("--clear", "first remove all its tags and fields");

  changing("delete <id-or-pipeline> [name]", "remove", "delete a file with its upload, members and index entries", [
    "documents delete archive report.pdf",
  ]);

  withSearchFilters(
    changing("delete-matching <pipeline> [query]", "removeMatching", "delete the files that a search finds", [
      "documents delete-matching archive draft --until 2025-12-31",
      "documents delete-matching archive --tag obsolete --yes",
    ]),
  )
    .option("--whole-files", "also an archive or e-mail of which only a part matches")
    .option("--dry-run", "only say what it would delete")
    .option("--yes", "do it; without this, only say what would be deleted");

  changing(
    "retry <id-or-pipeline> [name]",
    "retry",
    "read a document again, or all of a pipeline's that failed or are incomplete",
    ["documents retry archive report.pdf"],
  );

  changing("reprocess <pipeline>", "reprocess", "take the documents through the current version of the workflow", [
    "documents reprocess archive",
  ]);

  changing("adopt <pipeline>", "adopt", "make MongoDB follow this store, and delete the documents that it lacks", [
    "documents adopt archive",
  ]);
}
