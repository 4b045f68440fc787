import { buffer } from "node:stream/consumers";
import { sha256Of } from "../formats/content.js";
import { Dataset } from "../formats/partitions.js";
import { readRecords } from "../formats/read.js";
import type { Input } from "../formats/read-context.js";
import { MIB } from "../lib/limits.js";
import { HarvesterError } from "../lib/problem.js";
import { quoteAll } from "../lib/words.js";
import type { Config } from "../schema/config/config.js";
import { specOf } from "../schema/sources/registry.js";
import { unaccounted } from "../schema/stored/coverage.js";
import { keys } from "../storage/keys.js";
import type { ObjectInfo, ObjectStore } from "../storage/stores/store.js";
import { type HandlerContext, HASHED_BYTES, type SourceFile } from "./handler.js";
import { isWriterMarker } from "./writer-markers.js";

/** Where users put a pipeline's files. */
export interface Inbox {
  store: ObjectStore;
  prefix: string;
  bucket?: string;
}

/** An upload up to `HELD_BYTES` is fetched once and kept in memory. */
const HELD_BYTES = MIB;

/** The bucket that users upload to, if that is not the store. */
export function uploadBucketOf({ id, source }: Config, { s3 }: ObjectStore): string | undefined {
  return s3 && specOf(source).uploadBucket?.(source, id, s3.bucketPrefix);
}

export function inboxOf(config: Config, store: ObjectStore): Inbox {
  const { id } = config;
  const bucket = uploadBucketOf(config, store);
  const own = bucket === undefined ? undefined : store.bucket(bucket);
  if (own && bucket === store.s3?.bucket) {
    throw new HarvesterError(
      "BUCKET_IN_USE",
      `The bucket ${bucket} holds the store itself`,
      "Set source.bucket to another.",
    );
  }
  return own ? { store: own, prefix: "", bucket } : { store, prefix: keys.uploads(id) };
}

/** Reads one version of an upload. `onPosition` is told where each read has got to. */
export function uploadInput(
  store: ObjectStore,
  upload: ObjectInfo,
  name: string,
  signal: AbortSignal,
  onPosition?: (position: number) => void,
): Input {
  let held: Buffer | undefined;
  return {
    name,
    size: upload.size,
    async *bytes(start = 0, end = upload.size) {
      if (upload.size <= HELD_BYTES) held ??= await buffer(store.read(upload));
      let length = 0;
      for await (const chunk of held ? [held.subarray(start, end)] : store.read(upload, start, end)) {
        signal.throwIfAborted();
        length += chunk.length;
        onPosition?.(start + length);
        yield chunk;
      }
      const wanted = Math.max(0, Math.min(end, upload.size) - start);
      if (length !== wanted) throw unaccounted(`the store gave ${length} of the ${wanted} bytes asked for`);
    },
  };
}

/** Every new or changed file in the inbox, in name order. */
export async function* uploadedFiles({
  config,
  store: mainStore,
  signal,
  notify,
  isHarvested,
  isSelected = () => true,
  isPreview,
  settings,
  pending = new Set(),
  only,
}: HandlerContext): AsyncGenerator<SourceFile> {
  const { store, prefix } = inboxOf(config, mainStore);
  const nameOf = ({ key }: ObjectInfo): string => key.slice(prefix.length);
  const found =
    only === undefined
      ? await store.list(prefix)
      : [await store.stat(prefix + only)].filter((one) => one !== undefined);
  const uploads = found.filter((upload) => !isWriterMarker(nameOf(upload), config));
  // Only non-empty marker files are reported, since an empty one cannot hold data.
  const passedOver = found.filter((upload) => upload.size > 0 && isWriterMarker(nameOf(upload), config)).map(nameOf);
  if (passedOver.length > 0) {
    const message = `Passed over, as files that a writer leaves beside its data: ${quoteAll(passedOver, 10)}.`;
    notify({ code: "MARKERS_PASSED_OVER", message });
  }
  if ((only === undefined ? uploads : found).length === 0) {
    const message = `There are no files ${prefix && `under ${prefix} `}in ${store.location}`;
    const hint = "Put files there, or name them after the config: harvester run CONFIG FILE...";
    if (isPreview) throw new HarvesterError("NO_FILES", message, hint);
    // A tenant has no command line, and no need to know where the store is.
    notify({ code: "NOTHING_NEW", message: settings.trust ? "There are no uploads." : `${message}. ${hint}` });
  }
  const selected = uploads.filter((upload) => isSelected(nameOf(upload)));
  const dataset = new Dataset(selected.map(nameOf));
  const due = selected.filter((upload) => !isHarvested(nameOf(upload), upload.version));
  due.sort((a, b) => Number(pending.has(nameOf(b))) - Number(pending.has(nameOf(a))));
  const total = due.reduce((sum, { size }) => sum + size, 0);
  let done = 0;

  for (const upload of due) {
    const before = done;
    let at = 0;
    const input = uploadInput(store, upload, nameOf(upload), signal, (position) => (at = position));
    yield {
      name: input.name,
      version: upload.version,
      input,
      async sha256() {
        const sha256 = upload.size <= HASHED_BYTES ? await sha256Of(input.bytes()) : undefined;
        at = 0;
        return sha256;
      },
      records: (readContext) => readRecords(input, readContext, dataset),
      locator: { upload, readAs: input.name, dataset },
      progress: (bytesRead = at) => ({ bytes_done: before + bytesRead, bytes_total: total }),
    };
    done += upload.size;
  }
}
