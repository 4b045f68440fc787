import { uploadBucketOf } from "../handlers/file.js";
import { digest } from "../lib/digest.js";
import type { Session } from "../run/session.js";
import { type Config, holdsCredentials } from "../schema/config/config.js";
import { type RecordKey, recordKeyOf } from "../schema/config/record-key.js";
import { keys } from "../storage/keys.js";
import { putRecord } from "../storage/records.js";

/** The config of the pipeline's last run. */
export interface LastConfig {
  /** Left out if it may hold credentials. */
  config?: Config;
  path?: string;
  /** For `cat --latest`, which needs it even without the config. */
  key?: RecordKey;
  /** The bucket of its own that holds its uploads. A purge needs that, even without the config. */
  bucket?: string;
}

export async function storeLastConfig(config: Config, { store, writer }: Session, path?: string): Promise<void> {
  const bucket = uploadBucketOf(config, store);
  const last: LastConfig = {
    config: holdsCredentials(config) ? undefined : config,
    path,
    bucket,
    key: recordKeyOf(config),
  };
  if (writer.carried.config !== digest(last)) await putRecord(store, keys.config(config.id), last);
  writer.carried.config = digest(last);
}
