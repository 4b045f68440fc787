import { readConfig } from "../inputs.js";
import { EXIT, say, warnProblem } from "../terminal.js";

export async function validate(files: string[]): Promise<void> {
  for (const file of files) {
    const validation = await readConfig(file);
    if (validation.ok) {
      say(`${file} is valid`);
    } else {
      validation.problems.forEach(warnProblem);
      process.exitCode = EXIT.usage;
    }
  }
}
