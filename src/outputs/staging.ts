import { createHash, randomUUID } from "node:crypto";
import { once } from "node:events";
import { PassThrough } from "node:stream";
import { digest, digestWithText } from "../lib/digest.js";
import { jsonPiecesOf } from "../lib/json-pieces.js";
import { MIB } from "../lib/limits.js";
import { type Pending, type Staged, type StagedPart, stagedPartsOf } from "../schema/stored/log.js";
import type { Reject, StoredReject } from "../schema/stored/reject.js";
import type { ObjectStore } from "../storage/stores/store.js";

/** Writes a stream under a new staging key. */
export type Stager = (chunks: AsyncIterable<Buffer>) => Promise<Staged>;

export function stagerOf(store: ObjectStore, newKey: () => string): Stager {
  return async (chunks) => {
    const staged = newKey();
    const hash = createHash("sha256");
    let bytes = 0;
    async function* measured(): AsyncGenerator<Buffer> {
      for await (const chunk of chunks) {
        hash.update(chunk);
        bytes += chunk.length;
        yield chunk;
      }
    }
    const body = measured();
    try {
      await store.stage(staged, body);
    } catch (error) {
      // Closes the source, which a store that failed midway has left open.
      await body.return(undefined).catch(() => undefined);
      throw error;
    }
    return { staged, bytes, sha256: hash.digest("hex") };
  };
}

export async function isStillStaged(
  store: ObjectStore,
  pending: Pick<Pending, "parts" | "rejects" | "memos">,
): Promise<boolean> {
  for (const part of stagedPartsOf(pending)) if (!(await store.isStaged(part))) return false;
  return true;
}

/** Converts a reject to its stored form. `scope` keeps ids unique when many batches share one name. */
export function storedReject(
  source: string,
  index: number,
  { position, reason, raw, retryable, sequence, ...more }: Reject,
  scope = source,
): StoredReject {
  const id = raw.length > MIB ? digestWithText([scope, index, position], raw) : digest([scope, index, position, raw]);
  return { format: 1, id, source, position, reason, raw, retryable, ...more };
}

/** Stages rejects beside the records, as they come. No file is made if there are none. */
export class RejectFile {
  private count = 0;
  private readonly lines = new PassThrough({ highWaterMark: MIB });
  private staging?: Promise<Staged>;

  constructor(private readonly stage: Stager) {}

  async add(rejects: StoredReject[]): Promise<void> {
    if (rejects.length === 0) return;
    if (!this.staging) {
      this.staging = this.stage(this.lines);
      // Avoids an unhandled rejection. A staging failure is thrown by the `await` below, or by `end`.
      this.staging.catch(() => undefined);
    }
    this.count += rejects.length;
    for (const piece of piecesOf(rejects)) {
      if (!this.lines.write(piece))
        await Promise.race([once(this.lines, "drain").catch(() => this.staging), this.staging]);
    }
  }

  async end(): Promise<StagedPart | undefined> {
    this.lines.end();
    return this.staging && { ...(await this.staging), records: this.count };
  }

  async abandon(): Promise<void> {
    await this.end().catch(() => undefined);
  }
}

/** Rejects as JSON Lines, in pieces of about a megabyte. */
function* piecesOf(rejects: StoredReject[]): Generator<string> {
  let piece = "";
  for (const reject of rejects) {
    if (reject.raw.length > MIB) {
      const mark = randomUUID();
      const [before, after] = JSON.stringify({ ...reject, raw: mark }).split(`"${mark}"`);
      yield `${piece}${before}`;
      yield* jsonPiecesOf(reject.raw);
      piece = `${after}\n`;
    } else {
      piece += `${JSON.stringify(reject)}\n`;
    }
    if (piece.length < MIB) continue;
    yield piece;
    piece = "";
  }
  if (piece !== "") yield piece;
}
