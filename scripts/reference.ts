import { Config, SOURCE_SCHEMAS } from "../src/schema/config/config.js";
import { Call } from "../src/schema/config/http-call.js";
import { Target, targetKeys } from "../src/schema/config/publish.js";
import { Action, ConditionKeys, Rule } from "../src/schema/documents/workflow.js";
import { SETTINGS } from "../src/schema/settings/environment.js";
import { Pagination, walkKeys } from "../src/schema/config/pagination.js";
import { KafkaSource } from "../src/schema/sources/kafka.js";

interface Schema {
  type?: string | string[];
  const?: string;
  enum?: string[];
  default?: unknown;
  description?: string;
  required?: string[];
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
  oneOf?: Schema[];
}

/** The files that are made from the schemas, by path. */
export function generatedFiles(): Record<string, string> {
  return { "config/schema.json": editorSchema(), "docs/config.md": referencePage() };
}

function editorSchema(): string {
  // `discriminator` is not standard JSON Schema, and editors do as well with `oneOf` alone.
  const standard = (key: string, value: unknown): unknown => (key === "discriminator" ? undefined : value);
  return `${JSON.stringify({ $schema: "http://json-schema.org/draft-07/schema#", ...Config }, standard, 2)}\n`;
}

function referencePage(): string {
  const sources = (SOURCE_SCHEMAS as Schema[]).flatMap((source) => [
    `## Source \`${source.properties!.type!.const}\``,
    source.description,
    keyTable(source, "source."),
  ]);
  const settings = Object.entries(SETTINGS).map(([name, text]) => `| \`${name}\` | ${text} |`);
  const parts = [
    "# Config reference",
    "<!-- Made from src/schema by `npm run generate`. -->",
    "A config is JSON, with comments and trailing commas allowed. Unknown keys are errors. `harvester validate` lists every problem with its line, and [config/schema.json](../config/schema.json) gives editors the same rules.",
    'A path is dotted: `data.items`, `tags[].name`. Quote a key that holds a dot: `"net.price".amount`.',
    "## Pipeline",
    keyTable(Config, ""),
    ...sources,
    "## HTTP calls",
    "These keys go into an `api` or `url` source, or into `enrich`. [API requests](api-requests.md) explains them.",
    keyTable(Call, ""),
    ...branchTables(Call.properties.auth, "auth"),
    "## Pagination",
    "Every type takes these keys. `none` takes only the two paths.",
    keyTable({ properties: walkKeys }, ""),
    ...branchTables(Pagination, "pagination"),
    "## Targets",
    "Each entry of `publish` takes these keys, and those of its type. [Events](events.md) explains them.",
    keyTable({ properties: targetKeys }, ""),
    ...branchTables(Target, "publish[]"),
    "## Workflows",
    "[Workflows](workflows.md) explains them. Each of a workflow's `rules` takes these keys.",
    keyTable(Rule, ""),
    "### Conditions",
    "Every key of a condition must hold.",
    keyTable(ConditionKeys, ""),
    "### Actions",
    "Each takes `type` and `when`, and the keys below.",
    ...(Action.oneOf as Schema[]).flatMap(({ description, properties, required }) => {
      const { type, when, ...keys } = properties!;
      return [
        `#### \`${type!.const}\``,
        description,
        ...(Object.keys(keys).length > 0 ? [keyTable({ properties: keys, required }, "")] : []),
      ];
    }),
    "## Settings",
    "These come from the environment, never from a config.",
    ["| Variable | Meaning |", "|---|---|", ...settings].join("\n"),
  ];
  return `${parts.join("\n\n")}\n`;
}

function keyTable(schema: Schema, prefix: string): string {
  return ["| Key | Value | Meaning |", "|---|---|---|", ...keyRows(schema, prefix)].join("\n");
}

/** Keys that several sections share are listed once, under their own heading. */
function keyRows({ properties = {}, required = [] }: Schema, prefix: string): string[] {
  const shared = [Call.properties, walkKeys, targetKeys, ...(properties.brokers ? [KafkaSource.properties] : [])];
  return Object.entries(properties).flatMap(([name, key]) => {
    if (key.const || shared.some((keys) => Object.values(keys).includes(key) && prefix !== "")) return [];
    const choices = key.enum ?? key.oneOf?.map(({ properties }) => properties!.type!.const);
    const value =
      (key.oneOf ? "`type`: " : "") +
      (choices?.map((choice) => `\`"${choice}"\``).join(", ") ?? [key.type].flat().join(" or "));
    const fallback = key.default === undefined ? "" : ` Default: \`${JSON.stringify(key.default)}\`.`;
    const row = `| \`${prefix}${name}\` | ${value} | ${required.includes(name) ? "Required. " : ""}${key.description}${fallback} |`;
    const entries =
      typeof key.additionalProperties === "object" ? keyRows(key.additionalProperties, `${prefix}${name}.NAME.`) : [];
    return [row, ...keyRows(key, `${prefix}${name}.`), ...entries];
  });
}

/** A table for each type of a section such as `auth`. */
function branchTables({ oneOf }: Schema, name: string): string[] {
  return oneOf!.flatMap((branch) => {
    const heading = `### \`${name}.type\`: \`"${branch.properties!.type!.const}"\``;
    return keyRows(branch, `${name}.`).length > 0
      ? [heading, ...(branch.description ? [branch.description] : []), keyTable(branch, `${name}.`)]
      : [];
  });
}
