import pMap from "p-map";
import { decodeOutput, wholeLines } from "../../outputs/output.js";
import { withoutErased } from "../../publish/erased-lines.js";
import { filesAddedBy } from "../../publish/log-records.js";
import type { Receipt } from "../../schema/stored/receipt.js";
import type { Erasures } from "../../steps/erased/erasures.js";
import { keys, NUMBERED } from "../../storage/keys.js";
import type { CommitLog } from "../../storage/log/commit-log.js";
import { savePosition, targetPositions } from "../../storage/log/target-positions.js";
import { getRecord, putRecord } from "../../storage/records.js";
import type { ObjectInfo } from "../../storage/stores/store.js";
import { coverOf } from "./cover.js";

// Takes erased values out of what is kept beside the log. Each step only lessens what it finds, and so may be repeated.

const REQUESTS_AT_ONCE = 16;

/** Empties the erased records in the copies that are kept for lagging targets. */
export async function scrubKeptFiles(
  log: CommitLog,
  erasures: Erasures,
  onFound?: (commit: number) => Promise<void>,
): Promise<void> {
  const { store, id } = log;
  for (const object of await store.list(keys.keptFiles(id))) {
    const commit = Number.parseInt(object.key.slice(keys.keptFiles(id).length), 10);
    const numberedKey = object.key.endsWith(NUMBERED) ? object.key : object.key + NUMBERED;
    const isPlain = numberedKey !== object.key;
    // A numbered copy is read in place of the plain one, and may lack records that the plain one still has.
    if (!isPlain || !(await store.stat(numberedKey))) {
      if (!(await holdsErased(keptLines(log, object, commit), erasures))) continue;
      await onFound?.(commit);
      await store.put(numberedKey, scrubbed(keptLines(log, object, commit), erasures));
    }
    if (isPlain) await store.remove(object.key);
  }
}

async function* keptLines(log: CommitLog, object: ObjectInfo, commit: number): AsyncGenerator<Buffer> {
  if (object.key.endsWith(NUMBERED)) {
    yield* wholeLines(log.store.read(object));
    return;
  }
  const file = filesAddedBy(await log.entry(commit)).find(({ sha256 }) => object.key.endsWith(sha256));
  if (file) yield* decodeOutput(log.store.read(object), file);
}

async function holdsErased(blocks: AsyncIterable<Buffer>, erasures: Erasures): Promise<boolean> {
  for await (const lines of blocks) if (withoutErased(lines, erasures) !== lines) return true;
  return false;
}

async function* scrubbed(blocks: AsyncIterable<Buffer>, erasures: Erasures): AsyncGenerator<Buffer> {
  for await (const lines of blocks) yield withoutErased(lines, erasures);
}

export async function scrubTargetPositions({ store, id }: CommitLog, erasures: Erasures): Promise<void> {
  for (const position of await targetPositions(store, id)) {
    const masked = erasures.maskPosition(position);
    if (JSON.stringify(masked) !== JSON.stringify(position)) await savePosition(store, id, masked);
  }
}

/** The filed receipts, and those in the outbox. */
export async function scrubReceipts(
  { store, id }: CommitLog,
  erasures: Erasures,
  maskKeys: (receipt: Receipt) => Receipt,
): Promise<void> {
  const cover = coverOf(erasures);
  async function scrub({ key }: ObjectInfo): Promise<void> {
    const receipt = await getRecord<Receipt>(store, key);
    const masked = receipt && maskKeys(cover.receipt(receipt));
    if (masked && JSON.stringify(masked) !== JSON.stringify(receipt)) await putRecord(store, key, masked);
  }
  const objects = [...(await store.list(keys.receipts(id))), ...(await store.list(keys.outbox(id)))];
  await pMap(objects, scrub, { concurrency: REQUESTS_AT_ONCE });
}
