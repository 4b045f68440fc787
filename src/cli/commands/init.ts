import { localInput } from "../../formats/local-input.js";
import { draftConfig } from "../../run/draft-config.js";
import { toProblem } from "../../schema/problem.js";
import { requireFile } from "../inputs.js";
import { EXIT, sayJson, warnNotice, warnProblem } from "../terminal.js";

export async function init(file: string): Promise<void> {
  const input = await localInput(await requireFile(file));
  try {
    sayJson(await draftConfig(input, warnNotice));
  } catch (error) {
    warnProblem(toProblem(error, input.name));
    process.exitCode = EXIT.failed;
  }
}
