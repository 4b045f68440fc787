// Appends the path of every module that a process loads to the file that LOADED names.
import { appendFileSync } from "node:fs";
import { createRequire, register } from "node:module";
import process from "node:process";
import vm from "node:vm";
import { isMainThread } from "node:worker_threads";

export function load(url, context, next) {
  appendFileSync(process.env.LOADED, `${url}\n`);
  return next(url, context);
}

if (isMainThread) {
  register(import.meta.url);
  // The hook sees neither the built program's chunks nor `require`.
  vm.Script = class extends vm.Script {
    constructor(code, options) {
      super(code, options);
      appendFileSync(process.env.LOADED, `${options.filename}\n`);
    }
  };
  process.on("exit", () =>
    appendFileSync(process.env.LOADED, Object.keys(createRequire(import.meta.url).cache).join("\n")),
  );
}
