import { existsSync } from "node:fs";
import { readFile, stat } from "node:fs/promises";
import { basename } from "node:path";
import { auditedRegistry } from "../../documents/audit/configs.js";
import { shownRecord } from "../../documents/catalog/record.js";
import { parseEntry, putEntry, removeEntry } from "../../documents/workflow/library.js";
import { planOf } from "../../documents/workflow/plan.js";
import { decodeText } from "../../formats/text.js";
import { UsageError } from "../../lib/problem.js";
import { bytesOf } from "../../lib/units.js";
import { DOCUMENT_DEFAULTS } from "../../schema/documents/documents.js";
import { NAME, type Workflow } from "../../schema/documents/workflow.js";
import { type Kind, type RegistryEntry, VersionedRegistry } from "../../storage/versioned-registry.js";
import { commandActor } from "../audited.js";
import { describeDocument } from "../document-report.js";
import { requireFile, withStore } from "../inputs.js";
import { EXIT, say, sayJson, table, warn } from "../terminal.js";

type Command = (...args: never[]) => Promise<void>;

export function commandsOf(kind: Kind): Record<"list" | "show" | "remove", Command> {
  return {
    list: ({ json }: { json?: boolean }) =>
      withStore(async (store) => {
        const entries = await new VersionedRegistry(store, kind).list();
        if (json) return sayJson(entries);
        if (entries.length === 0) return warn(`There are no ${kind}s`);
        say(
          table(
            entries.map(({ name, version, stored_at, value }) => [
              name,
              `version ${version}`,
              stored_at,
              summaryOf(value),
            ]),
          ),
        );
      }),
    show: (name: string, { at }: { at?: number }) =>
      withStore(async (store) => sayJson((await new VersionedRegistry(store, kind).require(name, at)).value)),
    remove: (name: string) => withStore((store) => removeEntry(store, kind, name, commandActor())),
  };
}

export async function putWorkflow(name: string, file: string): Promise<void> {
  await put("workflow", name, await workflowIn(file));
}

export async function putExpression(
  name: string,
  pattern: string,
  options: { ignoreCase?: boolean; replacement?: string; tag?: string[] },
): Promise<void> {
  const { ignoreCase: ignore_case, replacement, tag: tags = [] } = options;
  await put("expression", name, parseEntry("expression", JSON.stringify({ pattern, ignore_case, replacement })));
  await withStore(async (store) => {
    for (const tag of tags)
      await auditedRegistry(store, "tag", commandActor()).update(tag, (current) => ({
        ...current,
        expressions: [...new Set([...(current?.expressions ?? []), name])],
      }));
  });
}

export function putTag(name: string, expressions: string[]): Promise<void> {
  return put("tag", name, parseEntry("tag", JSON.stringify({ expressions })));
}

export async function test(named: string, file: string, { json }: { json?: boolean }): Promise<void> {
  const workflow = existsSync(named) || !NAME.test(named) ? await workflowIn(named) : named;
  if ((await stat(await requireFile(file))).size > bytesOf(DOCUMENT_DEFAULTS.max_size))
    throw new UsageError(
      "FILE_TOO_LARGE",
      `${file} is larger than ${DOCUMENT_DEFAULTS.max_size}`,
      "Try a smaller one.",
    );
  const { tryWorkflow } = await import("../../documents/workflow/trial.js");
  const records = await withStore(async (store, settings) =>
    tryWorkflow(
      await planOf(store, workflow),
      basename(file),
      await readFile(file),
      settings,
      new AbortController().signal,
    ),
  );
  if (json) sayJson({ documents: records.map(shownRecord) });
  else say(records.map(shownRecord).map(describeDocument).join("\n\n\n"));
  if (records.some(({ file_state }) => file_state === "FAILED")) process.exitCode = EXIT.failed;
}

async function workflowIn(file: string): Promise<Workflow> {
  return parseEntry("workflow", await decodeText(await readFile(await requireFile(file))), file);
}

function put<K extends Kind>(kind: K, name: string, value: RegistryEntry[K]): Promise<void> {
  return withStore(async (store) =>
    say(`${kind} ${name} is at version ${(await putEntry(store, kind, name, value, commandActor())).version}`),
  );
}

function summaryOf(value: RegistryEntry[Kind]): string {
  return (
    value.description ??
    ("pattern" in value ? value.pattern : "expressions" in value ? value.expressions.join(" ") : "")
  );
}
