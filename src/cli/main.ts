import { CommanderError } from "commander";
import { codeOf, type Problem, toProblem, UsageError } from "../lib/problem.js";
import { exitIfStopped } from "./process.js";
import { EXIT, warnProblem } from "./terminal.js";
import { addAuditCommand } from "./usage/audit.js";
import { addDocumentCommands } from "./usage/documents.js";
import { addLifecycleCommands } from "./usage/lifecycle.js";
import { addPipelineCommands } from "./usage/pipelines.js";
import { program } from "./usage/program.js";
import { addSearchCommands } from "./usage/search.js";
import { addServiceCommands } from "./usage/service.js";
import { addWorkflowCommands } from "./usage/workflows.js";

addPipelineCommands();
addLifecycleCommands();
addSearchCommands();
addDocumentCommands();
addAuditCommand();
addWorkflowCommands();
addServiceCommands();

process.stdout.on("error", (error) => {
  // The pipe's reader, such as `head`, has closed it.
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
exitIfStopped();
