import http from "node:http";
import https from "node:https";
import type { LookupFunction } from "node:net";
import { codeOf, HarvesterError, messageOf, StoreError } from "../lib/problem.js";
import type { S3Settings } from "../schema/settings/settings.js";
import { destinationOf, type HostRule } from "../schema/tenancy/addresses.js";
import { AddressRefused, guardedLookup } from "./address-guard.js";
import { isTransient, S3Client } from "./s3.js";
import type { Secrets } from "./secrets.js";

const WRONG_REGION = /AuthorizationHeaderMalformed|Redirect|MovedPermanently|IllegalLocationConstraint/;
const HINTS: [RegExp, string][] = [
  [/InvalidAccessKeyId|SignatureDoesNotMatch/, "Check source.access_key and source.secret_key."],
  [/Token/, "Temporary keys need their source.session_token, which must not have expired."],
  [/AccessDenied/, "Give source.access_key and source.secret_key that may list the prefix and read its objects."],
  [WRONG_REGION, "Set source.region to the bucket's region."],
  [/NoSuchBucket/, "Check source.bucket and source.url."],
  [/InvalidObjectState/, "Have its owner restore it from the archive, or leave it out with source.exclude."],
  [/CERT|SELF_SIGNED/, "Name the server's CA certificate in NODE_EXTRA_CA_CERTS."],
];

/** A failure of a source's bucket. Unlike one of the store, it ends only a file or a poll. */
export class BucketError extends HarvesterError {
  override readonly name: string = "BucketError";

  override get isTransient(): boolean {
    return isTransient(this.cause);
  }
}

/** A bucket that a config names. It has only the config's keys, obeys a tenant's address rules, and stops on a cancel. */
export class ForeignBucket extends S3Client {
  private readonly onAbort = (): void => super.close();

  constructor(
    settings: S3Settings,
    bucket: string,
    private readonly secrets: Secrets,
    protected override readonly signal: AbortSignal,
    allowHosts?: HostRule[],
  ) {
    const { Agent } = settings.url.protocol === "https:" ? https : http;
    super(
      settings,
      bucket,
      "",
      new Agent({ keepAlive: true, lookup: allowHosts && lookupFor(settings.url, allowHosts) }),
    );
    signal.addEventListener("abort", this.onAbort);
  }

  override close(): void {
    this.signal.removeEventListener("abort", this.onAbort);
    super.close();
  }

  /** Throws if there is no such bucket, which a listing does not tell. Keys for one prefix may not ask, and pass. */
  async checkExists(): Promise<void> {
    const exists = await this.retrying("open the bucket", () =>
      this.minio.bucketExists(this.bucket).catch((error: unknown) => {
        if (codeOf(error) === "AccessDenied") return true;
        throw error;
      }),
    );
    if (exists) return;
    throw this.failure("list the files", Object.assign(new Error("there is no such bucket"), { code: "NoSuchBucket" }));
  }

  /** What to report in place of an error of this client, which is worded for the store. */
  reported(error: unknown): unknown {
    if (this.signal.aborted) return this.signal.reason;
    if (!(error instanceof StoreError)) return error;
    const { cause } = error;
    if (cause instanceof AddressRefused) return cause;
    const hint =
      HINTS.find(([pattern]) => pattern.test(codeOf(cause) ?? ""))?.[1] ??
      "Check that the server is up, and that source.url names its S3 port.";
    return new BucketError("BUCKET_FAILED", this.secrets.redact(messageOf(error)), hint, { cause });
  }
}

/** On AWS the host that is connected to is not that of `url`, so each name is checked as it is looked up. */
function lookupFor(url: URL, allowHosts: HostRule[]): LookupFunction {
  const server = destinationOf(url);
  const guarded = (host: string): LookupFunction => guardedLookup({ ...server, host }, allowHosts, () => undefined);
  // This throws for a literal address, which is never looked up.
  guarded(server.host);
  return (host, options, done) => guarded(host)(host, options, done);
}
