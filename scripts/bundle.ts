// Bundles src/ into dist/. Finding, reading and linking a file for each module would be half of a small run.
import { chmodSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import { build, type CodeSplittingGroup, type RolldownOutput } from "rolldown";

/** The packages that most runs need. They are bundled with what they import; all others stay in node_modules. */
const BUNDLED_PACKAGES = [
  "@sinclair/typebox",
  "ajv",
  "ajv-formats",
  "commander",
  "csv-parse",
  "fastest-levenshtein",
  "iconv-lite",
  "jsonc-parser",
  "p-limit",
  "p-map",
  "p-retry",
  "pino",
];

/** Each entry `x` is built from src/x.ts to dist/x.js. */
const MAIN_ENTRIES = [
  "cli/main",
  "index",
  // Tests inject faults into these classes of the built program.
  "storage/log/commit-log",
  "storage/stores/folder-store",
  "storage/stores/s3-store",
];
const BACKGROUND_ENTRIES = ["workers/worker", "steps/expressions/child"];

/**
 * Makes one chunk of the named modules and all that they import, less what an earlier group took. Without groups, the
 * many lazy imports would split the code of a run into dozens of files.
 */
function group(name: string, modules: string[]): CodeSplittingGroup {
  const paths = modules.map((module) => join(process.cwd(), "src", `${module}.ts`));
  return { name, test: (id) => paths.includes(id) };
}

function isExternal(specifier: string, importer = ""): boolean {
  if (specifier.startsWith(".") || isAbsolute(specifier) || packageFolderOf(importer)) return false;
  return !BUNDLED_PACKAGES.some((name) => specifier === name || specifier.startsWith(`${name}/`));
}

function packageFolderOf(path: string): string | undefined {
  return /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path.replaceAll("\\", "/"))?.[0];
}

function bundleEntries(entries: string[], groups: CodeSplittingGroup[]): Promise<RolldownOutput> {
  return build({
    input: Object.fromEntries(entries.map((entry) => [entry, `./src/${entry}.ts`])),
    platform: "node",
    external: isExternal,
    // The CommonJS build of jsonc-parser hides its imports from a bundler.
    resolve: { mainFields: ["module", "main"] },
    checks: { ineffectiveDynamicImport: false },
    // The code is not minified, so a stack trace names its functions.
    output: { dir: "dist", chunkFileNames: "chunks/[name]-[hash].js", comments: false, codeSplitting: { groups } },
  });
}

function licensesOf(bundles: RolldownOutput[]): string {
  const modules = bundles.flatMap(({ output }) =>
    output.flatMap((file) => ("moduleIds" in file ? file.moduleIds : [])),
  );
  const folders = new Set(modules.flatMap((module) => packageFolderOf(module) ?? []));
  const sections = [...folders].sort().map((folder) => {
    const { name, license } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8")) as Record<string, string>;
    const files = readdirSync(folder).filter((file) => /^licen[cs]e/i.test(file));
    const texts = files.map((file) => readFileSync(join(folder, file), "utf8"));
    return [`# ${name} (${license})`, ...texts].join("\n\n");
  });
  return sections.join("\n\n");
}

export async function bundle(): Promise<void> {
  rmSync("dist/chunks", { recursive: true, force: true });
  // `builtFile` counts on being in dist/chunks/, so it is always in a group.
  const bundles = await Promise.all([
    bundleEntries(MAIN_ENTRIES, [
      group("base", ["lib/built-file", "cli/terminal", "cli/process", "schema/settings/environment"]),
      group("run", ["cli/commands/run", "formats/csv/block"]),
    ]),
    bundleEntries(BACKGROUND_ENTRIES, [group("base", ["lib/built-file"])]),
  ]);
  writeFileSync("dist/bundled-licenses.md", licensesOf(bundles));
  chmodSync("dist/cli/main.js", 0o755);
}
