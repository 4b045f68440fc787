import type { ClientOptions } from "minio";
import { Credentials } from "minio/dist/esm/Credentials.mjs";
import { messageOf } from "../lib/problem.js";
import type { S3Keys } from "../schema/settings/settings.js";

type ProviderChain = ReturnType<typeof import("@aws-sdk/credential-provider-node").defaultProvider>;

export interface ExpiringKeys extends S3Keys {
  expiresAt?: Date;
}

export class AwsCredentialsMissing extends Error {
  override readonly name = "AwsCredentialsMissing";
}

/** One for the process, so that all its clients share the chain's cache. */
let chain: Promise<ProviderChain> | undefined;

/** The current keys from AWS's provider chain, which caches them and renews them before they expire. */
export async function awsKeys(): Promise<ExpiringKeys> {
  chain ??= import("@aws-sdk/credential-provider-node").then(({ defaultProvider }) => defaultProvider());
  const provide = await chain;
  try {
    const { accessKeyId, secretAccessKey, sessionToken, expiration } = await provide();
    return { accessKey: accessKeyId, secretKey: secretAccessKey, sessionToken, expiresAt: expiration };
  } catch (cause) {
    throw new AwsCredentialsMissing(`AWS's provider chain gave no credentials (${messageOf(cause)})`, { cause });
  }
}

/** The minio package asks it before each request. The package's type is a class, of which it calls only this method. */
export const awsProvider = {
  getCredentials: async (): Promise<Credentials> => new Credentials(await awsKeys()),
} as unknown as ClientOptions["credentialsProvider"];
