import { readFileSync, writeFileSync } from "node:fs";
import { setFlagsFromString } from "node:v8";
import { cacheFileOf, compileChunk } from "../src/lib/load-chunk.js";

/** Writes a chunk's code cache, with every function compiled. */
export function writeCodeCache(path: string): void {
  setFlagsFromString("--no-lazy");
  const script = compileChunk(path);
  // V8 refuses a cache that was written under other flags than the reader's.
  setFlagsFromString("--lazy");
  writeFileSync(cacheFileOf(path), Buffer.concat([readFileSync(path), script.createCachedData()]));
}
