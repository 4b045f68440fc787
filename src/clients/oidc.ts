const TIMEOUT_MS = 5000;

/** Where an OpenID Connect issuer publishes its keys. */
export async function keysUrlOf(issuer: string): Promise<URL> {
  const reply = await fetch(`${issuer.replace(/\/$/, "")}/.well-known/openid-configuration`, {
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  if (!reply.ok) throw new Error(`it answered ${reply.status}`);
  const found = (await reply.json()) as { issuer: string; jwks_uri: string };
  if (found.issuer !== issuer) throw new Error(`it calls itself ${found.issuer}`);
  return new URL(found.jwks_uri);
}
