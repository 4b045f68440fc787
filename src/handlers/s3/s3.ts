import { buffer } from "node:stream/consumers";
import { ForeignBucket } from "../../clients/foreign-bucket.js";
import type { S3Object } from "../../clients/s3.js";
import { Secrets } from "../../clients/secrets.js";
import { sha256Of } from "../../formats/content.js";
import { Dataset } from "../../formats/partitions.js";
import { HarvesterError } from "../../lib/problem.js";
import { quoteAll } from "../../lib/words.js";
import { DEFAULT_S3_URL, folderOf, s3ServerIn, type S3Source } from "../../schema/sources/s3.js";
import { unaccounted } from "../../schema/stored/coverage.js";
import { keys } from "../../storage/keys.js";
import { S3Store } from "../../storage/stores/s3-store.js";
import type { HandlerContext } from "../handler.js";
import { FETCHED_BYTES, type Item, Polls, type RemoteFile } from "../remote-files.js";
import { isWriterMarker } from "../writer-markers.js";

/** An object, with its name within the source's folder. */
interface Listed extends S3Object {
  name: string;
}

/** Yields every new or changed file under the prefix, in key order. */
export async function* s3Files(context: HandlerContext): AsyncGenerator<Item> {
  const source = context.config.source as S3Source;
  const bucket = openBucket(source, context);
  const reader = new BucketReader(bucket, source, context);
  try {
    yield* reader.polls.run(source, () => reader.poll());
  } finally {
    bucket.close();
  }
}

function openBucket(source: S3Source, { config, settings, signal }: HandlerContext): ForeignBucket {
  const { bucket, prefix = "", region, access_key = "", secret_key = "", session_token } = source;
  const secrets = new Secrets(settings);
  const secret = (template: string): string => secrets.hide(secrets.fill(template));
  const url = s3ServerIn(secrets.fill(source.url ?? DEFAULT_S3_URL));
  if (!url)
    throw new HarvesterError("BUCKET_FAILED", "source.url, once filled in, is no S3 server", "Check its secret.");
  if (source.url?.includes("${")) secrets.hide(url.hostname);
  const { store } = settings;
  const isStore = "server" in store && store.server.url.origin === url.origin && store.bucket === bucket;
  if (isStore && (store.prefix + keys.harvest(config.id)).startsWith(prefix)) {
    const message = "The prefix holds this pipeline's own output";
    throw new HarvesterError("BUCKET_IN_USE", message, "Set source.prefix to the folder that has the files.");
  }
  // With empty keys the client does not sign. It never looks for any of its own.
  const login = {
    accessKey: secret(access_key),
    secretKey: secret(secret_key),
    sessionToken: session_token && secret(session_token),
  };
  return new ForeignBucket({ url, region, keys: login }, bucket, secrets, signal, settings.trust?.allowHosts);
}

class BucketReader {
  readonly polls: Polls;
  private readonly store: S3Store;
  private readonly prefix: string;
  private isFirstPoll = true;

  constructor(
    private readonly bucket: ForeignBucket,
    private readonly source: S3Source,
    private readonly context: HandlerContext,
  ) {
    this.polls = new Polls(context);
    this.store = new S3Store(bucket);
    this.prefix = source.prefix ?? "";
  }

  async *poll(): AsyncGenerator<Item> {
    const { polls } = this;
    const { pending = new Set() } = this.context;
    const files = await this.list();
    const dataset = new Dataset(files.map(({ name }) => name));
    const due = files.filter(({ name, etag }) => polls.isDue(name, etag));
    due.sort((a, b) => Number(pending.has(b.name)) - Number(pending.has(a.name)));
    const total = due.reduce((sum, { size }) => sum + size, 0);
    let before = 0;
    for (const file of due) {
      const wasRead = yield* polls.offer({ ...this.remoteFile(file), among: { before, total } }, dataset);
      before += file.size;
      // If the server is down, this ends the poll, and each further file does not wait for it in turn.
      if (!wasRead) await this.reporting(this.bucket.list(this.prefix, "", { limit: 1 }));
    }
    yield polls.end();
  }

  private async list(): Promise<Listed[]> {
    const { bucket, context, prefix } = this;
    const objects = await this.reporting(bucket.list(prefix, ""));
    if (objects.length === 0) await this.reporting(bucket.checkExists());
    const folder = folderOf(this.source);
    // S3 consoles mark a folder with an empty object whose key ends in `/`.
    const found = objects
      .filter(({ key }) => !key.endsWith("/"))
      .map((object) => ({ ...object, name: object.key.slice(folder.length) }));
    if (this.isFirstPoll) this.tellOf(found);
    this.isFirstPoll = false;
    const { config, isSelected = () => true } = context;
    return found.filter(({ name }) => !isWriterMarker(name, config) && isSelected(name));
  }

  private tellOf(found: Listed[]): void {
    const { config, notify, isPreview } = this.context;
    const markers = found.filter(({ name, size }) => size > 0 && isWriterMarker(name, config)).map(({ name }) => name);
    if (markers.length > 0) {
      const message = `Passed over, as files that a writer leaves beside its data: ${quoteAll(markers, 10)}.`;
      notify({ code: "MARKERS_PASSED_OVER", message });
    }
    if (found.length > 0) return;
    const message = `There are no files under s3://${this.source.bucket}/${this.prefix}`;
    if (isPreview) throw new HarvesterError("NO_FILES", message, "Check source.prefix.");
    notify({ code: "NOTHING_NEW", message: `${message}.` });
  }

  private remoteFile(object: Listed): RemoteFile {
    const { name, size, etag, modified } = object;
    const read = (start: number, end: number): AsyncGenerator<Buffer, void> => this.read(object, start, end);
    let held: Buffer | undefined;
    async function* bytes(start = 0, end = size): AsyncGenerator<Buffer, void> {
      if (size > FETCHED_BYTES) return yield* read(start, end);
      held ??= await buffer(read(0, size));
      yield held.subarray(start, end);
    }
    return {
      version: etag,
      modifiedAt: modified?.toJSON() ?? undefined,
      input: { name, size, bytes },
      sha256: async () => (size > FETCHED_BYTES ? undefined : sha256Of(bytes())),
    };
  }

  private async *read({ key, size, etag }: Listed, start: number, end: number): AsyncGenerator<Buffer, void> {
    let length = 0;
    try {
      for await (const chunk of this.store.read({ key, size, version: etag }, start, end)) {
        length += chunk.length;
        yield chunk;
      }
    } catch (error) {
      throw this.bucket.reported(error);
    }
    const wanted = Math.max(0, end - start);
    if (length !== wanted) throw unaccounted(`the bucket gave ${length} of the ${wanted} bytes asked for`);
  }

  private async reporting<T>(call: Promise<T>): Promise<T> {
    try {
      return await call;
    } catch (error) {
      throw this.bucket.reported(error);
    }
  }
}
