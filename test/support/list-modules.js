// Appends the path of every module that a process loads to the file that LOADED names.
import { appendFileSync } from "node:fs";
import { createRequire, register } from "node:module";
import process from "node:process";
import { isMainThread } from "node:worker_threads";

export function load(url, context, next) {
  appendFileSync(process.env.LOADED, `${url}\n`);
  return next(url, context);
}

if (isMainThread) {
  register(import.meta.url);
  // The hook does not see `require`.
  process.on("exit", () =>
    appendFileSync(process.env.LOADED, Object.keys(createRequire(import.meta.url).cache).join("\n")),
  );
}
