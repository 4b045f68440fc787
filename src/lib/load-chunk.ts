import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { Script } from "node:vm";

// Loads the CommonJS chunks of the built program with V8's code cache, which Node 20's own loaders cannot use.
// Compiling would otherwise be a quarter of a small run. The build writes the caches, and a run only reads them.

interface ChunkModule {
  exports: unknown;
}

type ChunkFunction = (...scope: unknown[]) => void;

const modules = new Map<string, ChunkModule>();
const requirePackage = createRequire(import.meta.url);

/** The exports of a chunk beside this one, as `require("./name")` would give them. */
export function loadChunk(name: string): unknown {
  const known = modules.get(name);
  if (known) return known.exports;
  const path = fileURLToPath(new URL(name, import.meta.url));
  const run = compileChunk(path).runInThisContext() as ChunkFunction;
  const module: ChunkModule = { exports: {} };
  modules.set(name, module);
  try {
    run(module.exports, requireFromChunk, module, path, dirname(path));
  } catch (error) {
    modules.delete(name);
    throw error;
  }
  return module.exports;
}

function requireFromChunk(specifier: string): unknown {
  return specifier.startsWith("./") ? loadChunk(specifier) : requirePackage(specifier);
}

export function compileChunk(path: string): Script {
  const source = readFileSync(path);
  const code = `(function (exports, require, module, __filename, __dirname) {${source.toString()}\n})`;
  return new Script(code, { filename: path, cachedData: cachedDataOf(path, source) });
}

/** V8 tells its own versions apart, but not Node's patches of one version. */
export function cacheFileOf(path: string): string {
  return `${path}.${process.version}-${process.arch}.cache`;
}

/** A cache file starts with the source that it was made from, since V8 compares only the source's length. */
function cachedDataOf(path: string, source: Buffer): Buffer | undefined {
  if (!existsSync(cacheFileOf(path))) return undefined;
  const cache = readFileSync(cacheFileOf(path));
  return cache.subarray(0, source.length).equals(source) ? cache.subarray(source.length) : undefined;
}
