import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import ts from "typescript";
import { expect, test } from "vitest";

function sourceFilesIn(folder) {
  const paths = readdirSync(folder, { recursive: true }).map((name) => join(folder, name));
  return paths.filter((path) => /\.tsx?$/.test(path));
}

/** The project's own files that a file imports, whether for values, for types or on demand. */
function importsOf(file) {
  const { importedFiles } = ts.preProcessFile(readFileSync(file, "utf8"));
  return importedFiles
    .filter(({ fileName }) => fileName.startsWith("."))
    .map(({ fileName }) => join(dirname(file), fileName.replace(/\.js$/, "")))
    .flatMap((stem) => [`${stem}.ts`, `${stem}.tsx`])
    .filter((path) => existsSync(path));
}

function cyclesAmong(files, importsOf) {
  const cycles = [];
  const visited = new Set();
  function visit(file, importers) {
    if (importers.includes(file)) cycles.push([...importers.slice(importers.indexOf(file)), file].join(" > "));
    if (visited.has(file)) return;
    visited.add(file);
    for (const imported of importsOf(file)) visit(imported, [...importers, file]);
  }
  for (const file of files) visit(file, []);
  return cycles;
}

test("a circle of imports is found, and a file that two others import is none", () => {
  const imports = { a: ["b", "d"], b: ["c", "d"], c: ["a"], d: [] };
  expect(cyclesAmong(["a"], (file) => imports[file])).toEqual(["a > b > c > a"]);
});

test("no files import each other in a circle", () => {
  expect(importsOf("src/index.ts")).toContain("src/pipeline/run-pipeline.ts");
  expect(cyclesAmong([...sourceFilesIn("src"), ...sourceFilesIn("web/src")], importsOf)).toEqual([]);
});
