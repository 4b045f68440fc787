import { hash } from "node:crypto";
import { addAbortListener, once } from "node:events";
import { promisify } from "node:util";
import ssh2, { type FileEntryWithStats, type ServerHostKeyAlgorithm, type SFTPWrapper, type Stats } from "ssh2";
import { HarvesterError, messageOf } from "../lib/problem.js";
import type { HostRule } from "../schema/tenancy/addresses.js";
import { AddressRefused, permittedAddresses } from "./address-guard.js";

export interface SftpLogin {
  host: string;
  port: number;
  username: string;
  password?: string;
  privateKey?: string;
  passphrase?: string;
  hostKey: string;
}

type Done<T> = (error?: Error | null, result?: T) => void;

const NO_SUCH_FILE = 2;

/** One connection, to a server whose key has been checked. */
export class Sftp {
  private constructor(
    private readonly client: ssh2.Client,
    private readonly sftp: SFTPWrapper,
    private readonly where: string,
    /** Rejects when the connection closes. Calls race against it, since they would otherwise never get an answer. */
    private readonly closed: Promise<never>,
  ) {}

  static async connect({ hostKey, ...login }: SftpLogin, signal: AbortSignal, allowHosts?: HostRule[]): Promise<Sftp> {
    const where = `${login.host}:${login.port}`;
    const [, type, key] = /((?:ssh|ecdsa)-\S+) +([A-Za-z0-9+/=]+)/.exec(hostKey) ?? [];
    const expected = key ? fingerprintOf(Buffer.from(key, "base64")) : /SHA256:[\w+/]+/.exec(hostKey)![0];
    const serverHostKey = (type === "ssh-rsa" ? ["rsa-sha2-512", "rsa-sha2-256", type] : type && [type]) as
      ServerHostKeyAlgorithm[] | undefined;
    let shown: string | undefined;
    const client = new ssh2.Client();
    const closed = new Promise<never>((_, reject) =>
      client.on("error", reject).on("close", () => reject(new Error("the connection was closed"))),
    );
    const cancel = addAbortListener(signal, () => client.destroy());
    closed.catch(() => cancel[Symbol.dispose]());
    try {
      const hostVerifier = (offered: Buffer): boolean => (shown = fingerprintOf(offered)) === expected;
      const host = allowHosts
        ? (await permittedAddresses(login, allowHosts)).sort((a, b) => a.family - b.family)[0]!.address
        : login.host;
      signal.throwIfAborted();
      client.connect({
        ...login,
        host,
        hostVerifier,
        algorithms: serverHostKey && { serverHostKey },
        keepaliveInterval: 15_000,
      });
      // Disable Nagle's algorithm, or each small request would wait for the previous one's TCP acknowledgement.
      client.setNoDelay(true);
      await Promise.race([once(client, "ready"), closed]);
      return new Sftp(client, await Promise.race([promisify(client.sftp.bind(client))(), closed]), where, closed);
    } catch (error) {
      client.destroy();
      cancel[Symbol.dispose]();
      signal.throwIfAborted();
      if (error instanceof AddressRefused) throw error;
      if ((shown && shown !== expected) || messageOf(error).includes("no matching host key")) {
        const message = `${where} shows ${shown ? `the host key ${shown}` : `no host key of the type ${type}`}, which is not source.host_key`;
        throw new HarvesterError(
          "SFTP_HOST_KEY_DIFFERS",
          message,
          "Ask the server's owner whether its key has changed. Nothing was sent to it.",
        );
      }
      throw new HarvesterError(
        "SFTP_FAILED",
        `Signing in at ${where} failed: ${messageOf(error)}`,
        "Check host, port, username, and the password or key.",
      );
    }
  }

  list(folder: string): Promise<FileEntryWithStats[]> {
    return this.call(`list ${folder}`, (done) => this.sftp.readdir(folder, done));
  }

  /** Follows links. Undefined if there is no such file. */
  stat(path: string): Promise<Stats | undefined> {
    return this.call(`look at ${path}`, (done) =>
      this.sftp.stat(path, (error, stats) =>
        done((error as { code?: number } | undefined)?.code === NO_SUCH_FILE ? null : error, stats),
      ),
    );
  }

  download(path: string, to: string): Promise<void> {
    return this.call(`read ${path}`, (done) => this.sftp.fastGet(path, to, done));
  }

  async makeFolders(path: string): Promise<void> {
    if (await this.stat(path)) return;
    if (path.lastIndexOf("/") > 0) await this.makeFolders(path.slice(0, path.lastIndexOf("/")));
    await this.call(`make ${path}`, (done) => this.sftp.mkdir(path, done));
  }

  rename(from: string, to: string): Promise<void> {
    return this.call(`move ${from}`, (done) => this.sftp.rename(from, to, done));
  }

  remove(path: string): Promise<void> {
    return this.call(`delete ${path}`, (done) => this.sftp.unlink(path, done));
  }

  close(): void {
    this.client.destroy();
  }

  private async call<T>(what: string, action: (done: Done<T>) => void): Promise<T> {
    try {
      const answer = promisify(action)() as Promise<T>;
      return await Promise.race([answer, this.closed]);
    } catch (error) {
      throw new HarvesterError(
        "SFTP_FAILED",
        `${this.where} cannot ${what}: ${messageOf(error)}`,
        "Check source.directory, and the user's rights there.",
      );
    }
  }
}

function fingerprintOf(key: Buffer): string {
  return `SHA256:${hash("sha256", key, "base64").replace(/=+$/, "")}`;
}
