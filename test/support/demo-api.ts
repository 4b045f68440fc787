import { spawn } from "node:child_process";
import { onTestFinished } from "vitest";
import { until } from "./cli.js";

/** Starts the examples' API on a free port, for the current test. Returns its origin. */
export async function startDemoApi() {
  const demo = spawn(process.execPath, ["config/examples/api/demo-api.js", "0"]);
  onTestFinished(() => void demo.kill());
  let said = "";
  demo.stdout.on("data", (data) => (said += data));
  const [origin] = await until(() => /http:[^\s]+/.exec(said));
  return origin;
}
