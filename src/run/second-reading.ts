import { withArchives } from "../handlers/archives/unwrap.js";
import { type Handler, type HandlerContext, isSourceFile, type SourceFile } from "../handlers/handler.js";
import { HarvesterError, type Problem, StoreError, toProblem } from "../lib/problem.js";

/** The result of fetching a source file again. With neither `sourceFile` nor `error`, the file no longer exists. */
export interface Refetched {
  name: string;
  sourceFile?: SourceFile;
  error?: Problem;
}

/**
 * Runs the handler again for the named files only, because a source file is readable only while the handler that
 * yielded it is suspended.
 */
export async function* fetchAgain(
  names: Iterable<string>,
  handler: Handler,
  context: HandlerContext,
  onError: (error: Problem) => Promise<void>,
): AsyncGenerator<Refetched> {
  const due = new Set(names);
  const wanted = withArchives(due);
  const items = handler({
    ...context,
    only: undefined,
    pending: undefined,
    isReadOnly: true,
    isHarvested: (name) => !wanted.has(name),
    notify: () => undefined,
  });
  try {
    for await (const item of items) {
      if (isSourceFile(item) && due.delete(item.name)) yield { name: item.name, sourceFile: item };
      if ("error" in item) {
        // The members of an archive that cannot be read are not gone.
        const { source = "" } = item.error;
        for (const name of due) {
          if (name !== source && !name.startsWith(`${source}/`)) continue;
          due.delete(name);
          yield { name, error: item.error };
        }
      }
      if (due.size === 0) break;
    }
  } catch (error) {
    if (error instanceof StoreError || context.signal.aborted) throw error;
    // Do not report the remaining files as gone: an unreachable server may be back at the next poll or run.
    due.clear();
    await onError(toProblem(error));
  }
  for (const name of due) yield { name };
}

/** `disproof` says what is wrong with the file's stored records, if it has any. */
export function goneProblem(name: string, disproof?: string): Problem {
  const hint = "Deliver the file again, and it is converted anew.";
  if (disproof === undefined)
    return toProblem(new HarvesterError("FILE_GONE", "it changed or was removed while it waited", hint), name);
  const message = `${disproof}. The file is gone, so its stored records still have the earlier reading`;
  return toProblem(new HarvesterError("READING_DISPROVED", message, hint), name);
}
