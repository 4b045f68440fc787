import { execFileSync } from "node:child_process";
import { chmodSync, rmSync } from "node:fs";
import { createRequire } from "node:module";

function run(tool: string, args: string[]): void {
  execFileSync(process.execPath, [createRequire(import.meta.url).resolve(tool), ...args], { stdio: "inherit" });
}

rmSync("dist", { recursive: true, force: true });
run("typescript/bin/tsc", ["-p", "tsconfig.build.json"]);
for (const kernel of ["rows", "json"]) {
  const flags = ["-O3", "--enable", "simd", "--runtime", "stub", "--use", "abort="];
  run("assemblyscript/bin/asc.js", [`src/wasm/${kernel}.ts`, ...flags, "-o", `dist/wasm/${kernel}.wasm`]);
}
chmodSync("dist/cli/main.js", 0o755);
