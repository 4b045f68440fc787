import { readRecords } from "../formats/read.js";
import type { Input } from "../formats/reading.js";
import { HarvesterError } from "../schema/problem.js";
import { keys } from "../storage/keys.js";
import type { HandlerContext, Unit } from "./handler.js";

/** Every new or changed file under `upload/<id>/`, in name order. */
export async function* uploadedFiles({ config, store, signal, harvested }: HandlerContext): AsyncGenerator<Unit> {
  const prefix = keys.uploads(config.id);
  const uploads = await store.list(prefix);
  if (uploads.length === 0) {
    const hint = "Put files there, or name them after the config: harvester run CONFIG FILE...";
    throw new HarvesterError("NO_FILES", `There are no files under ${prefix} in ${store.location}`, hint);
  }
  const due = uploads.filter(({ key, version }) => harvested.get(key.slice(prefix.length))?.version !== version);
  const total = due.reduce((sum, { size }) => sum + size, 0);
  let done = 0;

  for (const upload of due) {
    const before = done;
    let read = 0;
    const input: Input = {
      name: upload.key.slice(prefix.length),
      size: upload.size,
      async *bytes(start, end) {
        for await (const chunk of store.read(upload, start, end)) {
          signal.throwIfAborted();
          read += chunk.length;
          yield chunk;
        }
      },
    };
    yield {
      name: input.name,
      version: upload.version,
      progress: ({ passes = 1 }) => ({
        bytes_done: before + Math.min(upload.size, Math.round(read / passes)),
        bytes_total: total,
      }),
      records: (reading) => readRecords(input, reading),
      bytes: () => input.bytes(),
    };
    done += upload.size;
  }
}
