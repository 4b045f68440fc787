import { execFileSync } from "node:child_process";
import { chmodSync, rmSync } from "node:fs";
import { createRequire } from "node:module";

function run(tool: string, args: string[]): void {
  execFileSync(process.execPath, [createRequire(import.meta.url).resolve(tool), ...args], { stdio: "inherit" });
}

rmSync("dist", { recursive: true, force: true });
run("typescript/bin/tsc", ["-p", "tsconfig.build.json"]);
run("assemblyscript/bin/asc.js", [
  "src/wasm/rows.ts",
  "-O3",
  "--enable",
  "simd",
  "--runtime",
  "stub",
  "--use",
  "abort=",
  "-o",
  "dist/wasm/rows.wasm",
]);
chmodSync("dist/cli/main.js", 0o755);
