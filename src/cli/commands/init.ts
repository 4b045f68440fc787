import { localInput } from "../../formats/local-input.js";
import { draftConfig } from "../../run/draft-config.js";
import { toProblem, UsageError } from "../../schema/problem.js";
import { requireFile, surroundingsOf, withStore } from "../inputs.js";
import { EXIT, sayJson, warnNotice, warnProblem } from "../terminal.js";

export async function init(sample: string, { header = [] }: { header?: string[] }): Promise<void> {
  if (/^https?:\/\//i.test(sample)) {
    const { draftApiConfig } = await import("../../run/draft-api.js");
    const headers = header.length > 0 ? Object.fromEntries(header.map(nameAndValue)) : undefined;
    return sayJson(
      await withStore((store, settings) =>
        draftApiConfig({ type: "api", url: sample, headers }, surroundingsOf(store, settings)),
      ),
    );
  }
  const input = await localInput(await requireFile(sample));
  try {
    sayJson(await draftConfig(input, warnNotice));
  } catch (error) {
    warnProblem(toProblem(error, input.name));
    process.exitCode = EXIT.failed;
  }
}

function nameAndValue(header: string): [string, string] {
  const [, name, value] = /^([^:]+):\s*([^]*)$/.exec(header) ?? [];
  if (name !== undefined) return [name, value!];
  throw new UsageError("USAGE", "A header has no colon", "Write --header 'Authorization: Bearer ${secret:TOKEN}'.");
}
