import { execFileSync } from "node:child_process";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CACHE } from "../scripts/services/install.js";

/** A Python that has these pinned packages. */
export function pythonWith(packages: string[]): string {
  const venv = join(CACHE, "peers", packages.join("+").replaceAll("==", "-"));
  if (!existsSync(join(venv, "installed"))) {
    execFileSync("python3", ["-m", "venv", venv], { stdio: "inherit" });
    execFileSync(join(venv, "bin/pip"), ["install", "-q", ...packages], { stdio: ["ignore", 2, 2] });
    writeFileSync(join(venv, "installed"), "");
  }
  return join(venv, "bin/python");
}
