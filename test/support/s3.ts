import { AssumeRoleProvider } from "minio/dist/esm/AssumeRoleProvider.mjs";
import { serverSettings } from "./world.js";

/** Settings with temporary keys from MinIO's STS. With a `policy`, they have only the rights that it gives. */
export async function temporaryKeys(policy) {
  const credentials = await new AssumeRoleProvider({
    stsEndpoint: serverSettings.HARVESTER_MINIO_URL,
    accessKey: serverSettings.HARVESTER_MINIO_ACCESS_KEY,
    secretKey: serverSettings.HARVESTER_MINIO_SECRET_KEY,
    policy,
  }).getCredentials();
  return {
    HARVESTER_MINIO_ACCESS_KEY: credentials.accessKey,
    HARVESTER_MINIO_SECRET_KEY: credentials.secretKey,
    HARVESTER_MINIO_SESSION_TOKEN: credentials.sessionToken,
  };
}
