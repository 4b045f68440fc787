import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { URL } from "node:url";
import js from "@eslint/js";
import reactHooks from "eslint-plugin-react-hooks";
import tseslint from "typescript-eslint";

/** The table in docs/architecture.md is the rule, so that the two cannot part. */
const architecture = readFileSync(new URL("docs/architecture.md", import.meta.url), "utf8");
const rows = [...architecture.matchAll(/^\| `([\w/]+\/)` \|.*\| (.*) \|$/gm)];
const allowedImports = new Map(rows.map(([, folder, allowed]) => [folder, allowed.split(", ")]));
const folders = readdirSync(new URL("src", import.meta.url)).filter((name) => !name.includes("."));
const unlisted = folders.find((name) => !allowedImports.has(`src/${name}/`));
if (unlisted) throw new Error(`docs/architecture.md has no row for src/${unlisted}`);

/** The innermost folder of the table that holds this file. */
function folderOf(file) {
  const path = relative(import.meta.dirname, file);
  const holders = [...allowedImports.keys()].filter((folder) => path.startsWith(folder));
  return holders.sort((a, b) => b.length - a.length)[0];
}

const importTable = {
  create(context) {
    const folder = folderOf(context.filename);
    const allowed = allowedImports.get(folder);
    function check({ source }) {
      if (!source?.value?.startsWith(".")) return;
      const target = folderOf(join(dirname(context.filename), source.value));
      if (target === folder || allowed.some((name) => target === `src/${name}/`)) return;
      context.report({ node: source, message: `${folder} may import only: ${allowed.join(", ")}.` });
    }
    return { "ImportDeclaration, ImportExpression, ExportNamedDeclaration, ExportAllDeclaration": check };
  },
};

export default tseslint.config(
  { ignores: ["dist", "harvester-data"] },
  js.configs.recommended,
  tseslint.configs.recommended,
  { rules: { "@typescript-eslint/no-unused-vars": ["error", { ignoreRestSiblings: true, varsIgnorePattern: "^_" }] } },
  {
    files: ["src/**/*.ts", "scripts/**/*.ts", "bench/**/*.ts", "web/**/*.{ts,tsx}"],
    ignores: ["src/formats/kernels/**"],
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: { "@typescript-eslint/explicit-function-return-type": ["error", { allowExpressions: true }] },
  },
  {
    files: ["web/src/**"],
    plugins: { "react-hooks": reactHooks },
    rules: { "react-hooks/rules-of-hooks": "error", "react-hooks/exhaustive-deps": "error" },
  },
  {
    files: ["src/*/**/*.ts", "web/**/*.{ts,tsx}"],
    plugins: { harvester: { rules: { "import-table": importTable } } },
    rules: { "harvester/import-table": "error" },
  },
  {
    files: ["src/**/*.ts", "web/src/**/*.{ts,tsx}"],
    rules: {
      "no-restricted-syntax": [
        "error",
        {
          selector: "AssignmentExpression[left.type='ArrayPattern'][right.type='ArrayExpression']",
          message: "Assign each value in a statement of its own.",
        },
        {
          selector: "VariableDeclarator[id.type='ArrayPattern'][init.type='ArrayExpression']",
          message: "Declare each variable in a statement of its own.",
        },
        {
          selector: "ObjectExpression > SpreadElement > ObjectExpression",
          message: "List these members in the outer object.",
        },
        {
          selector: "ForOfStatement > ConditionalExpression.right > ArrayExpression[elements.length=0]",
          message: "Put the loop inside an if.",
        },
      ],
    },
  },
  {
    files: ["scripts/faults/checker.ts"],
    rules: {
      "no-restricted-imports": [
        "error",
        { patterns: [{ regex: "^(?!node:)", message: "The checker shares no code with what it checks." }] },
      ],
    },
  },
  // AssemblyScript groups mutable state in namespaces. Its compiler checks the types.
  { files: ["src/formats/kernels/**"], rules: { "@typescript-eslint/no-namespace": "off", "prefer-const": "off" } },
  {
    files: ["src/**/*.ts"],
    ignores: ["src/cli/**"],
    rules: {
      "no-console": "error",
      "no-restricted-properties": [
        "error",
        ...["env", "exit", "stdout", "stderr"].map((property) => ({
          object: "process",
          property,
          message: "Only src/cli reads the environment, prints or exits.",
        })),
      ],
    },
  },
);
