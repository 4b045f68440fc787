import { exportJWK, generateKeyPair, SignJWT } from "jose";
import { expect, test } from "vitest";
import { apiServer } from "../support/api.js";
import { FILE_SOURCE, listen, startServer } from "../support/service.js";
import { newWorld } from "../support/world.js";

const [READ, WRITE] = ["harvester:read", "harvester:write"];

test("a token with both scopes and roles may do only what both allow", async () => {
  const { publicKey, privateKey } = await generateKeyPair("ES256");
  const issuer = await apiServer(async ({ path }) =>
    path === "/keys" ? { keys: [await exportJWK(publicKey)] } : { issuer: issuer.url, jwks_uri: `${issuer.url}/keys` },
  );
  const { call, url } = await startServer((await newWorld("folder", { HARVESTER_OIDC_ISSUER: issuer.url })).env);

  for (const [claims, rights] of [
    [{ scope: WRITE, roles: [READ] }, [READ]],
    [{ scp: `${READ} ${WRITE}`, roles: ["auditor", READ] }, [READ]],
    [{ scp: [WRITE], roles: READ }, [READ]],
    [{ scope: READ, roles: [WRITE] }, [READ]],
    [{ scope: WRITE, roles: [WRITE] }, [READ, WRITE]],
    [{ scope: WRITE }, [READ, WRITE]],
    [{ scope: "openid profile", roles: [WRITE] }, [READ, WRITE]],
    [{ scope: WRITE, roles: ["auditor"] }, []],
    [{ scope: WRITE, roles: [] }, []],
  ]) {
    const token = await new SignJWT({ iss: issuer.url, aud: "harvester", sub: "s", ...claims })
      .setExpirationTime("10m")
      .setProtectedHeader({ alg: "ES256" })
      .sign(privateKey);
    const isAllowed = async (request, body) => (await call(request, body, { token })).status !== 403;
    expect({
      claims,
      shownToConsole: (await call("GET /v1/session", undefined, { token })).json.scopes ?? [],
      writes: await isAllowed("PUT /v1/pipelines/a", { source: FILE_SOURCE }),
      getsTickets: await isAllowed("GET /v1/download-link?path=/v1/pipelines/a/files/a.json"),
      listens: (await listen(url, ["/topic/runs"], token)).errors.length === 0,
    }).toEqual({
      claims,
      shownToConsole: rights,
      writes: rights.includes(WRITE),
      getsTickets: rights.includes(READ),
      listens: rights.includes(READ),
    });
  }
});
