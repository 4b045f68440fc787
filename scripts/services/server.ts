import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { debianPackage } from "./install.js";

export interface Launch {
  command: string[];
  env?: Record<string, string>;
}

/** A folder and loopback ports that belong to one running server. */
export interface Place {
  folder: string;
  ports: number[];
}

export interface Server {
  portCount: number;
  /** A heavy server is started only by the suite that needs it, and by name. */
  heavy?: boolean;
  /** It fetches a model, so the tests have it only when `SERVERS` names it. */
  optional?: boolean;
  /** Default: SIGKILL. */
  crashSignal?: NodeJS.Signals;
  /** For a heavy server: installs what is missing, and starts nothing. */
  install?(): unknown;
  /** Installs what is missing, and returns the processes to start. */
  launches(place: Place): Launch[];
  /** Rejects until the server answers. */
  ready(place: Place): Promise<unknown>;
  settings(place: Place): Record<string, string>;
}

export const USER = "harvester";
export const PASSWORD = "harvester-dev";

export const NOBODY = 65_534;
/** What comes before a program that does not run as root, and must still reach root's folders. */
export const AS_NOBODY =
  process.getuid?.() === 0
    ? `setpriv --reuid=${NOBODY} --regid=${NOBODY} --clear-groups --securebits=+no_setuid_fixup --inh-caps=+dac_override --ambient-caps=+dac_override`.split(
        " ",
      )
    : [];

export function run([command, ...args]: string[]): void {
  execFileSync(command!, args, { stdio: "pipe" });
}

/** A certificate for 127.0.0.1 that is its own CA, and serves a server and its clients alike. */
export function makeCertificate(folder: string): void {
  const cert = join(folder, "cert.pem");
  const key = join(folder, "key.pem");
  const subject = ["-subj", "/CN=harvester", "-addext", "subjectAltName=IP:127.0.0.1", "-days", "3650"];
  run([
    debianPackage("openssl", "/usr/bin/openssl"),
    "req",
    "-x509",
    "-newkey",
    "rsa:2048",
    "-nodes",
    "-out",
    cert,
    "-keyout",
    key,
    ...subject,
  ]);
  writeFileSync(join(folder, "keystore.pem"), readFileSync(key, "utf8") + readFileSync(cert, "utf8"));
}

export async function answers(url: string): Promise<Response> {
  const reply = await fetch(url, { signal: AbortSignal.timeout(5000) });
  if (!reply.ok) throw new Error(`${url} answered ${reply.status}`);
  return reply;
}
