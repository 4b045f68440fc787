import { Dataset } from "../formats/partitions.js";
import { readRecords } from "../formats/read.js";
import type { Input } from "../formats/read-context.js";
import { unwrapping } from "./archives/unwrap.js";
import type { Handler, HandlerContext, SourceFile } from "./handler.js";
import { isWriterMarker } from "./writer-markers.js";

/** Reads files that are in no source, for a preview or a draft, as a run would read them among its uploads. */
export function givenFiles(inputs: Input[]): Handler {
  // eslint-disable-next-line @typescript-eslint/require-await
  return unwrapping(async function* ({ config, isSelected }: HandlerContext): AsyncGenerator<SourceFile> {
    const files = inputs.filter(({ name }) => !isWriterMarker(name, config) && isSelected?.(name));
    files.sort((a, b) => (a.name < b.name ? -1 : 1));
    const dataset = new Dataset(files.map(({ name }) => name));
    for (const input of files) {
      yield {
        name: input.name,
        version: "",
        input,
        sha256: () => Promise.resolve(undefined),
        records: (readContext) => readRecords(input, readContext, dataset),
        progress: () => ({ bytes_done: 0 }),
      };
    }
  });
}
