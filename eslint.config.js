import { readdirSync, readFileSync } from "node:fs";
import { URL } from "node:url";
import js from "@eslint/js";
import reactHooks from "eslint-plugin-react-hooks";
import tseslint from "typescript-eslint";

/** The table in docs/architecture.md is the rule, so that the two cannot part. */
const layers = [
  ...readFileSync(new URL("docs/architecture.md", import.meta.url), "utf8").matchAll(
    /^\| `([\w/]+)\/` \|.*\| (.*) \|$/gm,
  ),
];
const folders = readdirSync(new URL("src", import.meta.url)).filter((name) => !name.includes("."));
const unlisted = folders.find((name) => !layers.some(([, path]) => path === `src/${name}`));
if (unlisted) throw new Error(`docs/architecture.md has no row for src/${unlisted}`);

const importRules = layers.map(([, path, allowed]) => {
  const banned = folders.filter((name) => path !== `src/${name}` && !allowed.split(", ").includes(name));
  const up = `^(\\.\\.\\x2f)+`;
  const from = `${up}(${path === "web" ? "src\\x2f" : ""}(${banned.join("|")})|web|scripts|test)\\x2f`;
  const selector = `:matches(ImportDeclaration, ImportExpression, ExportNamedDeclaration, ExportAllDeclaration)[source.value=/${from}/]`;
  return {
    files: [`${path}/**/*.{ts,tsx}`],
    rules: { "no-restricted-syntax": ["error", { selector, message: `${path} may import only: ${allowed}.` }] },
  };
});

export default tseslint.config(
  { ignores: ["dist", "harvester-data"] },
  js.configs.recommended,
  tseslint.configs.recommended,
  { rules: { "@typescript-eslint/no-unused-vars": ["error", { ignoreRestSiblings: true, varsIgnorePattern: "^_" }] } },
  {
    files: ["src/**/*.ts", "scripts/**/*.ts", "bench/**/*.ts", "web/**/*.{ts,tsx}"],
    ignores: ["src/wasm/**"],
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: { "@typescript-eslint/explicit-function-return-type": ["error", { allowExpressions: true }] },
  },
  {
    files: ["web/src/**"],
    plugins: { "react-hooks": reactHooks },
    rules: { "react-hooks/rules-of-hooks": "error", "react-hooks/exhaustive-deps": "error" },
  },
  ...importRules,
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
  { files: ["src/wasm/**"], rules: { "@typescript-eslint/no-namespace": "off", "prefer-const": "off" } },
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
