import { Client, type ClientOptions } from "minio";
import { codeOf } from "../lib/problem.js";

/** Each bucket's region, by the bucket's name. */
export type Regions = Map<string, Promise<string>>;

/** Asks for a bucket's region once. The minio package forgets it after every error reply, even a 404 or a 412. */
export class RegionCachingClient extends Client {
  constructor(
    options: ClientOptions,
    private readonly regions: Regions,
  ) {
    super(options);
  }

  override getBucketRegionAsync(bucket: string): Promise<string> {
    let region = this.regions.get(bucket);
    if (!region) {
      region = super.getBucketRegionAsync(bucket).catch(regionNamedBy);
      this.regions.set(bucket, region);
      region.catch(() => this.regions.delete(bucket));
    }
    return region;
  }
}

/** A server that refuses the region of a signature names the right one. */
export function regionNamedBy(error: Error & { region?: string }): string {
  if (codeOf(error) === "AuthorizationHeaderMalformed" && error.region) return error.region;
  throw error;
}
