import { execFileSync } from "node:child_process";
import { chmodSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { build } from "vite";

function run(tool: string, args: string[]): void {
  execFileSync(process.execPath, [createRequire(import.meta.url).resolve(tool), ...args], { stdio: "inherit" });
}

rmSync("dist", { recursive: true, force: true });
// `npm run typecheck` checks the types.
run("typescript/bin/tsc", ["-p", "tsconfig.build.json", "--noCheck"]);
for (const kernel of ["rows", "json"]) {
  const flags = ["-O3", "--enable", "simd", "--runtime", "stub", "--use", "abort="];
  run("assemblyscript/bin/asc.js", [`src/wasm/${kernel}.ts`, ...flags, "-o", `dist/wasm/${kernel}.wasm`]);
}
// A test runner's NODE_ENV would give React's development build.
process.env.NODE_ENV = "production";
await build({ configFile: "web/vite.config.ts", logLevel: "warn" });
chmodSync("dist/cli/main.js", 0o755);
