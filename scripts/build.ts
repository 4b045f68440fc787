import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { build } from "vite";

async function run(tool: string, args: string[]): Promise<void> {
  const child = spawn(process.execPath, [createRequire(import.meta.url).resolve(tool), ...args], { stdio: "inherit" });
  if ((await once(child, "exit"))[0] !== 0) throw new Error(`${tool} failed`);
}

const KERNEL_FLAGS = ["-O3", "--enable", "simd", "--runtime", "stub", "--use", "abort="];

rmSync("dist", { recursive: true, force: true });
await Promise.all([
  // `npm run typecheck` checks the types.
  run("typescript/bin/tsc", ["-p", "tsconfig.build.json", "--noCheck"]),
  ...["rows", "json", "lines"].map((kernel) =>
    run("assemblyscript/bin/asc.js", [
      `src/formats/kernels/${kernel}.ts`,
      ...KERNEL_FLAGS,
      "-o",
      `dist/formats/kernels/${kernel}.wasm`,
    ]),
  ),
]);
// A test runner's NODE_ENV would give React's development build.
process.env.NODE_ENV = "production";
await build({ configFile: "web/vite.config.ts", logLevel: "warn" });
chmodSync("dist/cli/main.js", 0o755);
