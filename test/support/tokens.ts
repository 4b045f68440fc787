import { exportJWK, generateKeyPair, SignJWT } from "jose";
import { apiServer } from "./api.js";

/** A stand-in for an identity provider. `callerWith` gives the options for a call with these claims. */
export async function tokenIssuer() {
  const { publicKey, privateKey } = await generateKeyPair("ES256");
  const issuer = await apiServer(async ({ path }) =>
    path === "/keys" ? { keys: [await exportJWK(publicKey)] } : { issuer: issuer.url, jwks_uri: `${issuer.url}/keys` },
  );
  const callerWith = async (claims) => ({
    token: await new SignJWT({ iss: issuer.url, aud: "harvester", sub: "s", ...claims })
      .setExpirationTime("10m")
      .setProtectedHeader({ alg: "ES256" })
      .sign(privateKey),
  });
  return { env: { HARVESTER_OIDC_ISSUER: issuer.url, HARVESTER_RATE_LIMIT: "1000000" }, callerWith };
}
