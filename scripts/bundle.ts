// Bundles src/ into dist/chunks/. Finding, reading and compiling a file for each module would be most of a small run.
import { chmodSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { dirname, isAbsolute, join, posix, resolve } from "node:path";
import { build, type CodeSplittingGroup, type OutputChunk } from "rolldown";
import { requiredOnDemand, topLevelAwait } from "./bundle-plugins.js";
import { writeCodeCache } from "./code-cache.js";

const CHUNKS = "dist/chunks";
/** A longer chunk is data, such as the language model, and its code cache would only make the package larger. */
const MAX_CACHED_LENGTH = 2_000_000;

/** The packages that many small runs need. They are bundled with what they import; all others stay in node_modules. */
const BUNDLED_PACKAGES = [
  "@sinclair/typebox",
  "ajv",
  "ajv-formats",
  "amqplib",
  "commander",
  "csv-parse",
  "decimal.js",
  "fastest-levenshtein",
  "hyparquet",
  "hyparquet-compressors",
  "hyparquet-writer",
  "iconv-lite",
  "jsonata",
  "jsonc-parser",
  "minio",
  "p-limit",
  "p-map",
  "p-retry",
  "pino",
  "saxes",
  // Not for speed: this package cannot be loaded by `require`.
  "eld",
];

/** The packages of sources and targets that a task on Spark never loads, though its code may name them. */
const NOT_ON_EXECUTORS = [
  "@aws-sdk/client-sns",
  "@elastic/elasticsearch",
  "@node-rs/crc32",
  "amqplib",
  "kafkajs",
  "kafkajs-snappy",
  "lz4-napi",
  "mongodb",
  "pg",
  "ssh2",
];

/** Each entry `x` is built from src/x.ts, and gets a small module dist/x.js that loads its chunk. */
interface Bundle {
  /** Starts the names of its chunks. */
  name: string;
  /** Entries that run when they are loaded. */
  programs: string[];
  /** Entries that export something. */
  libraries: string[];
  /** Without groups, the many lazy imports would split the code of a run into dozens of files. */
  groups: CodeSplittingGroup[];
  /** Whether it is shipped to Spark's executors, which have no node_modules. It then holds all its packages. */
  isShipped?: boolean;
}

/** Threads and the sandbox have bundles of their own, so that they load none of the main thread's code. */
const BUNDLES: Bundle[] = [
  {
    name: "main",
    programs: ["cli/main", "cli/runner"],
    libraries: [
      "index",
      // Tests inject faults into these classes of the built program.
      "storage/log/commit-log",
      "storage/stores/folder-store",
      "storage/stores/s3-store",
    ],
    groups: [
      group("base", ["lib/built-file", "cli/terminal", "cli/process", "schema/settings/environment"]),
      group("run", ["cli/commands/run", "formats/csv/block"]),
    ],
  },
  { name: "thread", programs: ["workers/worker"], libraries: [], groups: [], isShipped: true },
  { name: "watchdog", programs: ["server/runners/watchdog"], libraries: [], groups: [] },
  { name: "sandbox", programs: ["steps/expressions/child"], libraries: [], groups: [], isShipped: true },
  { name: "executor", programs: ["cli/executor"], libraries: [], groups: [], isShipped: true },
];

/** Makes one chunk of these modules and all that they import, less what an earlier group took. */
function group(name: string, modules: string[]): CodeSplittingGroup {
  const paths = modules.map(sourceOf);
  return { name, test: (id) => paths.includes(id) };
}

function sourceOf(module: string): string {
  return resolve("src", `${module}.ts`);
}

function isIn(packages: string[], specifier: string): boolean {
  return packages.some((name) => specifier === name || specifier.startsWith(`${name}/`));
}

/** Asked for each import. Only an import in src/ can be external. */
function isExternal(isBundled: (specifier: string) => boolean, specifier: string, importer = ""): boolean {
  if (isAbsolute(specifier) || !importer.endsWith(".ts")) return false;
  // A chunk that `requiredOnDemand` has named.
  if (specifier.endsWith(".cjs")) return true;
  return !specifier.startsWith(".") && !isBundled(specifier);
}

function packageFolderOf(path: string): string | undefined {
  return /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path.replaceAll("\\", "/"))?.[0];
}

async function writeBundle({ name, programs, libraries, groups, isShipped }: Bundle): Promise<OutputChunk[]> {
  const isBundled = (specifier: string): boolean =>
    isShipped ? !isBuiltin(specifier) && !isIn(NOT_ON_EXECUTORS, specifier) : isIn(BUNDLED_PACKAGES, specifier);
  const { output } = await build({
    input: [...programs, ...libraries].map(sourceOf),
    platform: "node",
    external: (specifier, importer) => isExternal(isBundled, specifier, importer),
    makeAbsoluteExternalsRelative: false,
    // The CommonJS build of jsonc-parser hides its imports from a bundler.
    resolve: { mainFields: ["module", "main"] },
    checks: { ineffectiveDynamicImport: false },
    plugins: [requiredOnDemand(name, isBundled), topLevelAwait(programs.map(sourceOf))],
    // The code is not minified, so a stack trace names its functions.
    output: {
      dir: CHUNKS,
      format: "cjs",
      // A script with a code cache cannot use `import()`.
      dynamicImportInCjs: false,
      entryFileNames: `${name}.[name].cjs`,
      chunkFileNames: `${name}.[name]-[hash].cjs`,
      comments: false,
      codeSplitting: { groups },
    },
  });
  const chunks = output.filter((file) => file.type === "chunk");
  for (const entry of [...programs, ...libraries]) writeEntry(entry, programs.includes(entry), chunks);
  return chunks;
}

function writeEntry(entry: string, isProgram: boolean, chunks: OutputChunk[]): void {
  const { fileName, exports } = chunks.find((chunk) => chunk.isEntry && chunk.facadeModuleId === sourceOf(entry))!;
  const path = `dist/${entry}.js`;
  const loader = posix.relative(dirname(path), `${CHUNKS}/load-chunk.cjs`);
  const loaded = `loadChunk("./${fileName}")`;
  const lines = [
    "#!/usr/bin/env node",
    'import { createRequire } from "node:module";',
    `const { loadChunk } = createRequire(import.meta.url)("./${loader}");`,
    isProgram ? `await ${loaded}.finished;` : `export const { ${exports.join(", ")} } = ${loaded};`,
  ];
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, `${lines.join("\n")}\n`);
}

function licensesOf(chunks: OutputChunk[]): string {
  const modules = chunks.flatMap(({ moduleIds }) => moduleIds);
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
  rmSync(CHUNKS, { recursive: true, force: true });
  const chunks = (await Promise.all(BUNDLES.map(writeBundle))).flat();
  for (const { fileName, code } of chunks) {
    if (code.length <= MAX_CACHED_LENGTH) writeCodeCache(join(CHUNKS, fileName));
  }
  await build({
    input: sourceOf("lib/load-chunk"),
    platform: "node",
    output: { file: `${CHUNKS}/load-chunk.cjs`, format: "cjs" },
  });
  chmodSync("dist/cli/main.js", 0o755);
  writeFileSync("dist/bundled-licenses.md", licensesOf(chunks));
}
