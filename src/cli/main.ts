#!/usr/bin/env node
import { createRequire } from "node:module";
import { Command, CommanderError, InvalidArgumentError } from "commander";
import { codeOf, type Problem, toProblem, UsageError } from "../schema/problem.js";
import { SETTINGS } from "../schema/settings.js";
import type * as Documents from "./commands/documents.js";
import type * as Workflows from "./commands/workflows.js";
import { EXIT, warnProblem } from "./terminal.js";

const { version } = createRequire(import.meta.url)("../../package.json") as { version: string };

const program = new Command("harvester")
  .description("Pulls data from the source that a JSON config names, and stores it as JSON: once, exact and accounted.")
  .version(version)
  .exitOverride()
  .showHelpAfterError("(add --help for examples)")
  .addHelpText(
    "after",
    `
Examples:
  harvester init readings.csv > meters.json
  harvester run meters.json readings.csv

Exit status: 0 completed, 3 partial, 1 failed, 2 bad config or usage, 130 cancelled.
Settings (docs/config.md):\n  ${Object.keys(SETTINGS).join("\n  ")}`,
  );

/** A command's code is loaded only when it runs. */
function command(
  usage: string,
  description: string,
  examples: string[],
  load: () => Promise<(...args: never[]) => Promise<void>>,
  parent = program,
): Command {
  return parent
    .command(usage)
    .description(description)
    .addHelpText("after", `\nExamples:\n${examples.map((example) => `  harvester ${example}`).join("\n")}`)
    .action(async (...args: unknown[]) => (await load())(...(args as never[])));
}

function collected(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

function wholeNumber(text: string): number {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError("Give a whole number.");
  return Number(text);
}

command(
  "run <config> [files...]",
  "upload the files, if any, then harvest what is new",
  ["run meters.json june.csv july.csv", "run meters.json exports/", "run meters.json --json > receipt.json"],
  async () => (await import("./commands/run.js")).run,
)
  .option("--json", "print the receipt")
  .option("--once", "run now and end, whatever the config's schedule");

command(
  "preview <config> [file]",
  "print the records that a run would store; stores nothing",
  ["preview meters.json june.csv", "preview meters.json --limit 0"],
  async () => (await import("./commands/preview.js")).preview,
).option("--limit <n>", "how many records; 0 for all", wholeNumber, 20);

command(
  "init <file-or-url>",
  "print a config that reads this file or API",
  ["init readings.csv > meters.json", "init https://api.example.com/v1/readings -H 'X-API-Key: ${secret:KEY}'"],
  async () => (await import("./commands/init.js")).init,
).option("-H, --header <header>", "a request header; may be given again", collected);

command(
  "validate <configs...>",
  "check configs",
  ["validate configs/*.json"],
  async () => (await import("./commands/validate.js")).validate,
);

command(
  "cat <id>",
  "print a pipeline's current records as JSON Lines",
  ["cat meters", "cat meters --after 12"],
  async () => (await import("./commands/inspect.js")).cat,
).option("--after <commit>", "only files added after this commit, which `status` shows", wholeNumber);

command(
  "status [id]",
  "show every pipeline, or one with its last receipt",
  ["status", "status meters --json"],
  async () => (await import("./commands/inspect.js")).status,
).option("--json", "print JSON");

command(
  "verify <id>",
  "check the stored files against the log",
  ["verify meters"],
  async () => (await import("./commands/inspect.js")).verify,
);

command(
  "rejects <id>",
  "show rejected records, or try them again",
  ["rejects meters", "rejects meters --retry", "rejects meters --retry --config relaxed.json"],
  async () => (await import("./commands/rejects.js")).rejects,
)
  .option("--retry", "put them through the current config, and add those that pass")
  .option("--config <file>", "the config to retry with (default: the file of the last run)")
  .option("--json", "print JSON Lines, or the retry's receipt");

command(
  "replay <id>",
  "send stored records to the publish targets again",
  ["replay review-events --since 2027-01-31T18:00:00Z", "replay review-events --since 2027-01-31 --target kafka"],
  async () => (await import("./commands/replay.js")).replay,
)
  .requiredOption("--since <time>", "records committed from this day or time on")
  .option("--target <name>", "only this type, or this target as `status` names it")
  .option("--config <file>", "the pipeline's config (default: the file of the last run)")
  .option("--json", "print JSON");

command(
  "search [query...]",
  "search the documents",
  [`search 'turbine "serial number" -draft'`, "search 'transform* OR rectifier' --type pdf --since 2026-01-01 --json"],
  async () => (await import("./commands/search.js")).search,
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

const documents = program.command("documents").description("list, show, delete, retry or reprocess documents");
const documentCommands = (): Promise<typeof Documents> => import("./commands/documents.js");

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

for (const [name, action, description] of [
  ["delete", "remove", "delete a file with its upload, members and index entries"],
  ["retry", "retry", "read a document again, or all of a pipeline's that failed or are incomplete"],
] as const) {
  command(
    `${name} <id-or-pipeline> [name]`,
    description,
    [`documents ${name} archive report.pdf`],
    async () => (await documentCommands())[action],
    documents,
  )
    .option("--config <file>", "the pipeline's config (default: the file of the last run)")
    .option("--json", "print the receipt");
}

command(
  "reprocess <pipeline>",
  "take the documents through the current version of the workflow",
  ["documents reprocess archive"],
  async () => (await documentCommands()).reprocess,
  documents,
)
  .option("--config <file>", "the pipeline's config (default: the file of the last run)")
  .option("--json", "print the receipt");

const workflowCommands = (): Promise<typeof Workflows> => import("./commands/workflows.js");

function storedKind(kind: "workflow" | "expression" | "tag", description: string): Command {
  const parent = program.command(kind).description(description);
  const load = (name: "list" | "show" | "remove") => async () => (await workflowCommands()).commandsOf(kind)[name];
  command("list", `list the ${kind}s`, [`${kind} list`], load("list"), parent).option("--json", "print JSON");
  command("show <name>", "print one as JSON", [`${kind} show legal`], load("show"), parent).option(
    "--at <version>",
    "an earlier version",
    wholeNumber,
  );
  command("delete <name>", "delete one", [`${kind} delete legal`], load("remove"), parent);
  return parent;
}

const workflow = storedKind("workflow", "store, list or try document workflows");
command(
  "put <name> <file>",
  "store a new version",
  ["workflow put privacy privacy.json"],
  async () => (await workflowCommands()).putWorkflow,
  workflow,
);
command(
  "test <workflow> <file>",
  "show the trace and the result for one file; stores and sends nothing",
  ["workflow test privacy mail.eml", "workflow test privacy.json mail.eml --json"],
  async () => (await workflowCommands()).test,
  workflow,
).option("--json", "print JSON");

command(
  "put <name> <pattern>",
  "store a regular expression",
  ["expression put notice '(?s)This e-mail is confidential.*' --tag legal"],
  async () => (await workflowCommands()).putExpression,
  storedKind("expression", "store or list the regular expressions that workflows use"),
)
  .option("--ignore-case", "capitals and small letters are the same")
  .option("--replacement <text>", "what the mode replace puts in its place")
  .option("--tag <name>", "add it to this tag; may be given again", collected);

command(
  "put <name> [expressions...]",
  "set a tag's expressions",
  ["tag put legal notice footer"],
  async () => (await workflowCommands()).putTag,
  storedKind("tag", "store or list groups of expressions"),
);

command(
  "reindex",
  "rebuild the search index from MongoDB, while searches go on",
  ["reindex"],
  async () => (await import("./commands/search.js")).reindex,
);

command(
  "serve",
  "run as a service: REST, live events, the job queue and schedules, with a worker inside",
  ["serve"],
  async () => (await import("./commands/serve.js")).serve,
);

command(
  "worker",
  "add a worker to the servers that share this store",
  ["worker", "worker --actions ocr,speech"],
  async () => (await import("./commands/serve.js")).worker,
).option("--actions <types>", "take only these actions of workflows, and no jobs");

command(
  "token",
  "print the bearer token that `serve` accepts",
  ["token"],
  async () => (await import("./commands/serve.js")).token,
);

command(
  "doctor",
  "check each configured server",
  ["doctor"],
  async () => (await import("./commands/inspect.js")).doctor,
);

process.stdout.on("error", (error) => {
  // A reader such as `head` has seen enough.
  if (codeOf(error) === "EPIPE") process.exit();
  throw error;
});

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : EXIT.usage;
  } else {
    const { problems } = error as { problems?: Problem[] };
    (problems ?? [toProblem(error)]).forEach(warnProblem);
    process.exitCode = problems || error instanceof UsageError ? EXIT.usage : EXIT.failed;
  }
}
