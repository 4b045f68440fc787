import { readFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import fastifyStatic from "@fastify/static";
import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import { builtFile } from "../lib/built-file.js";
import { VIEWS } from "../schema/rest/console-views.js";
import type { ServiceSettings } from "../schema/settings/service-settings.js";

const ROOTS = Object.values(VIEWS).map((address) => address.split("/")[1]);
const VIEW = new RegExp(`^/((${ROOTS.join("|")})(/.*)?)?$`);

/** The console is a single-page app with client-side routing, so every view's URL is served the same `index.html`. */
export function isConsoleView({ method, url }: FastifyRequest): boolean {
  return method === "GET" && VIEW.test(url.split("?")[0]!);
}

/** Serves the console's assets, and returns a function that sends its `index.html`. */
export async function addConsole(
  app: FastifyInstance,
  settings: ServiceSettings,
): Promise<(reply: FastifyReply) => void> {
  const page = await readFile(builtFile("web/index.html"));
  const root = fileURLToPath(builtFile("web/assets"));
  // Asset file names contain a content hash, so the files can be cached as immutable.
  await app.register(fastifyStatic, {
    root,
    prefix: "/assets/",
    immutable: true,
    maxAge: "365d",
    decorateReply: false,
  });
  const headers = {
    "content-security-policy": policyFor(settings),
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
  };
  return (reply) => void reply.type("text/html; charset=utf-8").headers(headers).send(page);
}

function policyFor({ oidc, store, publicMinioUrl }: ServiceSettings): string {
  const issuer = oidc && new URL(oidc.issuer);
  const minio = "server" in store ? (publicMinioUrl ?? store.server.url) : undefined;
  const origins = [issuer, minio].flatMap((url) => url?.origin ?? []);
  return [
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    ["connect-src 'self'", ...origins].join(" "),
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
  ].join("; ");
}
