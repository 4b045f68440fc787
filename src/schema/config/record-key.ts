import { pathKeys } from "../../lib/path.js";
import { METADATA_KEY } from "../sources/message.js";
import { specOf } from "../sources/registry.js";
import { type Config, explodePathsOf, readOptionsOf, readsMessages } from "./config.js";

export const MESSAGE_KEY = `${METADATA_KEY}.key`;

/** The paths that tell a pipeline's stored records apart, or why its config does not say. */
export type RecordKey = { paths: string[] } | { unknown: string };

export function recordKeyOf(config: Config): RecordKey {
  const { key, source } = config;
  const exploded = explodePathsOf(config);
  if (!key) {
    if (!readsMessages(config)) return { unknown: "its config has no key" };
    if (exploded.length === 0 && readOptionsOf(config).records_path === undefined) return { paths: [MESSAGE_KEY] };
    return { unknown: "its config has no key, and one message may give several records" };
  }
  const leadsInto = (start: string): boolean =>
    key.some((path) => pathKeys(start).every((step, i) => pathKeys(path)[i] === step));
  if (exploded.length > 0 && !config.transform && !exploded.some(leadsInto))
    return { unknown: "its key does not lead into the elements of explode, so the records of one parent share it" };
  // These sources apply `key` to what they read, and so before `transform` can tell elements apart.
  if (exploded.length > 0 && specOf(source).scope(source, config).key && !exploded.some(leadsInto))
    return { unknown: "its key names the parents of explode" };
  const item = specOf(source).itemKey?.(source);
  if ("for_each" in source && source.for_each && (item === undefined || !leadsInto(item)))
    return { unknown: "its key holds only within one item of for_each" };
  return { paths: key };
}
