import { readFileSync } from "node:fs";

/**
 * The URL of a build artifact in dist/. It resolves the same from src/lib/ and dist/chunks/, so tests of the source
 * find it too.
 */
export function builtFile(path: string): URL {
  return new URL(`../../dist/${path}`, import.meta.url);
}

export function packageVersion(): string {
  const { version } = JSON.parse(readFileSync(builtFile("../package.json"), "utf8")) as { version: string };
  return version;
}
