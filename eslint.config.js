import js from "@eslint/js";
import tseslint from "typescript-eslint";

export default tseslint.config(
  { ignores: ["dist", "harvester-data"] },
  js.configs.recommended,
  tseslint.configs.recommended,
  { rules: { "@typescript-eslint/no-unused-vars": ["error", { ignoreRestSiblings: true, varsIgnorePattern: "^_" }] } },
  {
    files: ["src/**/*.ts", "scripts/**/*.ts", "bench/**/*.ts"],
    ignores: ["src/wasm/**"],
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: { "@typescript-eslint/explicit-function-return-type": ["error", { allowExpressions: true }] },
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
