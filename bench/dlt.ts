import { rmSync } from "node:fs";
import { dirname } from "node:path";
import { pythonWith } from "../scripts/services/install.js";
import { measure, type Usage } from "./measure.js";

export interface CountedRun extends Usage {
  records: number;
}

/** Runs a script that loads into `folder`, its last argument, and prints how many records it wrote. */
export async function runDlt(script: string[], folder: string, settings: NodeJS.ProcessEnv = {}): Promise<CountedRun> {
  const env = { RUNTIME__DLTHUB_TELEMETRY: "false", DATA_WRITER__DISABLE_COMPRESSION: "true", HOME: dirname(folder) };
  rmSync(folder, { recursive: true, force: true });
  const usage = await measure([pythonWith(["dlt==1.31.0"]), ...script, folder], { ...env, ...settings });
  return { ...usage, records: Number(usage.stdout) };
}
