import { hash, timingSafeEqual } from "node:crypto";
import { createRemoteJWKSet, errors, type JWTPayload, jwtVerify, type JWTVerifyGetKey } from "jose";
import { keysUrlOf } from "../clients/oidc.js";
import { HarvesterError, messageOf } from "../lib/problem.js";
import type { OidcSettings } from "../schema/settings/service-settings.js";

export const ALL_SCOPES = ["harvester:read", "harvester:upload", "harvester:write"] as const;

export type Scope = (typeof ALL_SCOPES)[number];

/** Whoever holds a valid token. */
export interface Caller {
  name: string;
  /** A name that people know, since `name` is often an opaque id. */
  displayName?: string;
  scopes: Scope[];
  /** The pipelines that the caller may use. Absent if the caller may use all of them. */
  pipelines?: string[];
  expiresAt?: number;
  /** The request came with a download link that this caller had asked for. */
  isByLink?: true;
}

/** Takes an `Authorization` header. */
export type Authenticate = (authorization: string | undefined) => Promise<Caller>;

/**
 * An unknown signing key refetches the JWKS, at most once per cooldown. A revoked key works until the cache expires.
 */
const KEY_CACHE = { cooldownDuration: 1000, cacheMaxAge: 300_000 };
/** The claims that may name a person or a client, the best first. */
const NAME_CLAIMS = ["preferred_username", "upn", "email", "name", "client_id", "azp"];
const ISSUER_FAULTS = ["ERR_JOSE_GENERIC", "ERR_JWKS_TIMEOUT", "ERR_JWKS_INVALID"];

export function byApiToken(token: string): Authenticate {
  const expected = hash("sha256", token, "buffer");
  return (authorization) =>
    Promise.resolve(authorization).then((header) => {
      const given = hash("sha256", bearerIn(header), "buffer");
      if (!timingSafeEqual(given, expected)) throw unauthorized("The token is wrong");
      return { name: "api-token", scopes: [...ALL_SCOPES] };
    });
}

export function byOidc(settings: OidcSettings): Authenticate {
  const { issuer, audience } = settings;
  let keys: Promise<JWTVerifyGetKey> | undefined;
  // The JWKS is discovered on first use, since the issuer may start later than this server.
  const keyOf: JWTVerifyGetKey = async (...token) => {
    keys ??= keysUrlOf(issuer).then((url) => createRemoteJWKSet(url, KEY_CACHE));
    keys.catch(() => (keys = undefined));
    return (await keys)(...token);
  };
  async function verifiedClaims(token: string): Promise<JWTPayload> {
    try {
      return (await jwtVerify(token, keyOf, { issuer, audience, requiredClaims: ["exp"], clockTolerance: 5 })).payload;
    } catch (error) {
      if (error instanceof errors.JOSEError && !ISSUER_FAULTS.includes(error.code))
        throw unauthorized(`The token is not valid: ${error.message}`);
      throw new HarvesterError(
        "SERVER_UNAVAILABLE",
        `The keys of ${issuer} cannot be read: ${messageOf(error)}`,
        "Try again later. The operator should check HARVESTER_OIDC_ISSUER.",
      );
    }
  }
  return async (authorization) => callerOf(await verifiedClaims(bearerIn(authorization)), settings);
}

export function mayUse({ pipelines }: Caller, pipeline: string): boolean {
  return pipelines?.includes(pipeline) ?? true;
}

export function requirePipeline(caller: Caller, pipeline: string): void {
  if (!mayUse(caller, pipeline))
    throw new HarvesterError(
      "FORBIDDEN",
      `The token is not for the pipeline ${pipeline}`,
      "Use one whose pipelines claim names it.",
    );
}

/** Of several scopes, one is enough. */
export function requireScope({ scopes }: Caller, needed: Scope | Scope[]): void {
  const enough = [needed].flat();
  if (!enough.some((scope) => scopes.includes(scope)))
    throw new HarvesterError(
      "FORBIDDEN",
      `The token lacks the scope or role ${enough.join(" or ")}`,
      "Use one that has it. If a token has both scopes and roles, both must allow it.",
    );
}

function callerOf(claims: JWTPayload, settings: OidcSettings): Caller {
  const { sub, azp, exp } = claims;
  return {
    name: sub ?? String(azp),
    displayName: NAME_CLAIMS.map((claim) => claims[claim]).find((value) => typeof value === "string"),
    scopes: rightsOf(claims),
    pipelines: pipelinesOf(claims, settings),
    expiresAt: exp! * 1000,
  };
}

/** Undefined stands for all pipelines. A malformed claim grants access to none. */
function pipelinesOf(claims: JWTPayload, { pipelinesClaim, requiresPipelines }: OidcSettings): string[] | undefined {
  const claim = claims[pipelinesClaim];
  if (claim === undefined && requiresPipelines)
    throw new HarvesterError(
      "FORBIDDEN",
      `The token lacks the claim ${pipelinesClaim}`,
      "Have the issuer add it, with the ids of the pipelines that the token may use, or * for all.",
    );
  if (claim === undefined) return undefined;
  const ids = wordsIn(claim);
  // Where the claim cannot be left out, an administrator's token needs another way to name all pipelines.
  return requiresPipelines && ids.includes("*") ? undefined : ids;
}

/** Scopes say what the client may do, and roles what the person may do. A token with both gets what both allow. */
function rightsOf({ scope, scp, roles }: JWTPayload): Scope[] {
  const byScope = rightsNamedIn(wordsIn(scope ?? scp));
  if (roles === undefined) return byScope;
  // Unrelated roles grant nothing. If a claim with only those were ignored, removing a person's last Harvester role
  // would add rights.
  const byRole = rightsNamedIn([roles].flat());
  // Every sign-in has scopes such as `openid`, which say nothing about Harvester.
  if (byScope.length === 0) return byRole;
  return byScope.filter((right) => byRole.includes(right));
}

/** The right to write includes the rights to read and to upload. */
function rightsNamedIn(names: unknown[]): Scope[] {
  return ALL_SCOPES.filter((right) => names.includes(right) || names.includes("harvester:write"));
}

function wordsIn(claim: unknown): string[] {
  return [claim].flat().flatMap((text) => (typeof text === "string" ? text.split(/[\s,]+/).filter(Boolean) : []));
}

function bearerIn(authorization: string | undefined): string {
  const token = /^Bearer +(\S+)$/i.exec(authorization ?? "")?.[1];
  if (token === undefined) throw unauthorized("There is no bearer token");
  return token;
}

export function unauthorized(message: string): HarvesterError {
  return new HarvesterError("UNAUTHORIZED", message, "Send a current one as Authorization: Bearer TOKEN.");
}
