import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { basename, join } from "node:path";
import { build } from "vite";
import { bundle } from "./bundle.js";

async function run(tool: string, args: string[]): Promise<void> {
  const child = spawn(process.execPath, [createRequire(import.meta.url).resolve(tool), ...args], { stdio: "inherit" });
  if ((await once(child, "exit"))[0] !== 0) throw new Error(`${tool} failed`);
}

const KERNELS = "src/formats/kernels";
const KERNEL_FLAGS = ["-O3", "--enable", "simd", "--runtime", "stub", "--use", "abort="];

/** Each file in the kernels' folder is a kernel, unless another file there imports it. */
function kernelNames(): string[] {
  const files = readdirSync(KERNELS).filter((file) => file.endsWith(".ts"));
  const sources = files.map((file) => readFileSync(join(KERNELS, file), "utf8"));
  const names = files.map((file) => basename(file, ".ts"));
  return names.filter((name) => !sources.some((source) => source.includes(`from "./${name}"`)));
}

rmSync("dist", { recursive: true, force: true });
await Promise.all([
  bundle(),
  // Writes the declarations. `npm run typecheck` checks the types.
  run("typescript/bin/tsc", ["-p", "tsconfig.build.json", "--noCheck"]),
  ...kernelNames().map((kernel) =>
    run("assemblyscript/bin/asc.js", [
      `${KERNELS}/${kernel}.ts`,
      ...KERNEL_FLAGS,
      "-o",
      `dist/formats/kernels/${kernel}.wasm`,
    ]),
  ),
]);
// A test runner's NODE_ENV would give React's development build.
process.env.NODE_ENV = "production";
await build({ configFile: "web/vite.config.ts", logLevel: "warn" });
