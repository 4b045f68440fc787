import type * as Documents from "../commands/documents.js";
import { command, program } from "./program.js";

export function addDocumentCommands(): void {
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
}
