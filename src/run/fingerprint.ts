import { digest } from "../lib/digest.js";
import { type Config, explodePathsOf, outputOf, readOptionsOf, selectionOf } from "../schema/config/config.js";
import { listScope } from "../schema/config/http-call.js";

/** Covers the keys that shape a file's output. When it changes, every upload is converted again. */
export function outputFingerprint(config: Config): string {
  const { url, method, query, body, into, value_path } = config.enrich ?? {};
  const enrich = config.enrich && { url, method, query, body, into, value_path, list: listScope(config.enrich) };
  return digest([
    readOptionsOf(config),
    config.fields,
    config.contract,
    outputOf(config),
    enrich,
    config.filter,
    config.transform,
    // Only where it is set, so that the digests of all other configs stay as they are stored.
    ...explodePathsOf(config),
  ]);
}

/** When this changes, each archive is opened again, since it may have members that were left out before. */
export function archiveFingerprint(config: Config): string {
  return digest([outputFingerprint(config), selectionOf(config)]);
}

/** A digest of the read options. While it is unchanged, the whole inferred schema stays valid. */
export function readingFingerprint(config: Config): string {
  return digest(readOptionsOf(config));
}
