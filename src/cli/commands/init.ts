import { basename, resolve } from "node:path";
import { draftConfig } from "../../inspect/draft-config.js";
import { draftFilesConfig } from "../../inspect/draft-files.js";
import type { Draft } from "../../inspect/draft/doubt.js";
import { draftText } from "../../inspect/draft/draft-text.js";
import { toProblem, UsageError } from "../../lib/problem.js";
import { contextOf, withStore } from "../inputs.js";
import { requireSample } from "../sample-files.js";
import { EXIT, say, warnNotice, warnProblem } from "../terminal.js";

/** How to start a config for a source that `init` cannot sample. */
const STARTERS = new Map([
  [
    "postgres",
    'Start from {"id": "app", "source": {"type": "database", "url": "postgres://USER:${secret:DB_PASSWORD}@HOST/DATABASE", "table": "TABLE", "cursor": "COLUMN"}}, and set HARVESTER_SECRET_DB_PASSWORD. See docs/database.md.',
  ],
  ["sftp", "Start from the config in docs/sftp.md, and set HARVESTER_SECRET_SFTP_PASSWORD."],
  ["s3", "Start from the config in docs/remote-files.md."],
  ["kafka", "Start from a config in docs/kafka.md."],
]);

export async function init(sample: string, { header = [] }: { header?: string[] }): Promise<void> {
  const scheme = /^(?:jdbc:)?([a-z][\w+.-]+):\/\//i.exec(sample)?.[1]?.toLowerCase();
  if (scheme === "http" || scheme === "https") return initHttp(sample, header);
  if (scheme !== undefined) throw notDrafted(scheme);
  const { files, input } = await requireSample(sample);
  const name = basename(resolve(sample));
  try {
    if (input) sayDraft(await draftConfig({ ...input, name }, warnNotice));
    else sayDraft(await withStore((store, settings) => draftFilesConfig(name, files!, contextOf(store, settings))));
  } catch (error) {
    warnProblem(toProblem(error, input && name));
    process.exitCode = EXIT.failed;
  }
}

async function initHttp(url: string, headerLines: string[]): Promise<void> {
  const { draftHttpConfig } = await import("../../inspect/draft-url.js");
  const headers = headerLines.length > 0 ? Object.fromEntries(headerLines.map(nameAndValue)) : undefined;
  sayDraft(await withStore((store, settings) => draftHttpConfig({ url, headers }, contextOf(store, settings))));
}

function sayDraft(draft: Draft): void {
  say(draftText(draft));
  const keys = [...new Set(draft.doubts.map(({ key }) => key))];
  const message = `Check ${keys.join(", ")}: the draft's comments give the doubts and the alternatives.`;
  if (keys.length > 0) warnNotice({ code: "DRAFT_HAS_DOUBTS", message });
}

/** The error for an unsupported URL. It shows only the scheme, since a password may be anywhere in the rest. */
function notDrafted(scheme: string): UsageError {
  const hint = STARTERS.get(scheme.replace(/^postgresql.*/, "postgres")) ?? "docs/config.md lists the sources.";
  return new UsageError("USAGE", `init takes a file or an HTTP address, and no ${scheme}:// address`, hint);
}

function nameAndValue(header: string): [string, string] {
  const [, name, value] = /^([^:]+):\s*([^]*)$/.exec(header) ?? [];
  if (name !== undefined) return [name, value!];
  throw new UsageError("USAGE", "A header has no colon", "Write --header 'Authorization: Bearer ${secret:TOKEN}'.");
}
