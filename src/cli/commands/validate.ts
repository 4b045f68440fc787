import { slowPartsOf } from "../../inspect/slow-parts.js";
import { readConfig } from "../inputs.js";
import { EXIT, say, warnNotice, warnProblem } from "../terminal.js";

export async function validate(files: string[]): Promise<void> {
  for (const file of files) {
    const validation = await readConfig(file);
    if (validation.ok) {
      say(`${file} is valid`);
      for (const { code, message } of slowPartsOf(validation.config))
        warnNotice({ code, message: `${file}: ${message}` });
    } else {
      validation.problems.forEach(warnProblem);
      process.exitCode = EXIT.usage;
    }
  }
}
