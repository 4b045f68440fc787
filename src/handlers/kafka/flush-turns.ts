import pLimit from "p-limit";
import { CHUNK_BYTES } from "./spool.js";

/** A flush that outlasts this is held up, as by a slow `enrich`, so the next one no longer waits for it. */
const LONGEST_TURN_MS = 60_000;

/** All topics of a process share these turns, since a large flush takes tens of megabytes while it runs. */
const turns = pLimit(2);

/** Waits until a flush of this size may start. Resolves with a function that ends its turn. */
export function flushTurn(bytes: number): Promise<() => void> {
  if (bytes < CHUNK_BYTES) return Promise.resolve(() => undefined);
  return new Promise((begin) => {
    void turns(async () => {
      let timer: NodeJS.Timeout | undefined;
      await new Promise<void>((end) => {
        timer = setTimeout(end, LONGEST_TURN_MS);
        begin(end);
      });
      clearTimeout(timer);
    });
  });
}
