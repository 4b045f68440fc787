import type { Command } from "commander";
import type * as Workflows from "../commands/workflows.js";
import { collected, command, program, wholeNumber } from "./program.js";

const workflowCommands = (): Promise<typeof Workflows> => import("../commands/workflows.js");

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

export function addWorkflowCommands(): void {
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
}
