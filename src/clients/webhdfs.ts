import { Readable } from "node:stream";
import pRetry from "p-retry";
import { MIB } from "../lib/limits.js";
import { messageOf, StoreError } from "../lib/problem.js";
import { escapeComponent, type HttpReply, type HttpRequest } from "./http/message.js";
import { Transport } from "./http/transport.js";

export interface HdfsStatus {
  pathSuffix: string;
  type: "FILE" | "DIRECTORY";
  length: number;
  fileId: number;
}

export const READ_BYTES = 16 * MIB;
/** About 45 seconds, as for the main store. */
const RETRIES = { retries: 12, minTimeout: 250, maxTimeout: 5000 };

export function hdfsFolderOf({ pathname }: URL): string {
  return decodeURIComponent(pathname.replace(/^.*?\/webhdfs\/v1|\/$/g, ""));
}

/** A WebHDFS client for one folder. Paths are relative to that folder. */
export class WebHdfs {
  /** The folder's path in HDFS. */
  readonly root: string;
  private readonly transport = new Transport({
    timeoutMs: 30 * 60_000,
    maxBytes: 4 * READ_BYTES,
    tls: {},
    isDirect: true,
  });

  constructor(private readonly url: URL) {
    this.root = hdfsFolderOf(url);
  }

  async status(path: string): Promise<HdfsStatus | undefined> {
    return (await this.json<{ FileStatus: HdfsStatus }>("GET", path, { op: "GETFILESTATUS" }))?.FileStatus;
  }

  async list(path: string): Promise<HdfsStatus[]> {
    const listing = await this.json<{ FileStatuses: { FileStatus: HdfsStatus[] } }>("GET", path, { op: "LISTSTATUS" });
    return listing?.FileStatuses.FileStatus ?? [];
  }

  async read(path: string, offset: number, length: number): Promise<Buffer | undefined> {
    return (await this.call("GET", path, { op: "OPEN", offset: String(offset), length: String(length) }))?.body;
  }

  async write(path: string, body: () => AsyncIterable<Buffer>): Promise<void> {
    await this.call("PUT", path, { op: "CREATE", overwrite: "true" }, body);
  }

  /** Renames atomically, overwriting any file at `to`. Returns false if `from` does not exist. */
  async rename(from: string, to: string): Promise<boolean> {
    await this.call("PUT", to.slice(0, to.lastIndexOf("/")), { op: "MKDIRS" });
    return (
      (await this.call("PUT", from, {
        op: "RENAME",
        destination: `${this.root}/${to}`,
        renameoptions: "OVERWRITE",
      })) !== undefined
    );
  }

  async remove(path: string, recursive = false): Promise<void> {
    await this.call("DELETE", path, { op: "DELETE", recursive: String(recursive) });
  }

  close(): void {
    this.transport.close();
  }

  private async json<T>(method: "GET", path: string, query: Record<string, string>): Promise<T | undefined> {
    const reply = await this.call(method, path, query);
    return reply && (JSON.parse(reply.body.toString()) as T);
  }

  /**
   * Returns undefined if the path does not exist. Follows the name node's redirect to a data node for reads and writes.
   */
  private async call(
    method: HttpRequest["method"],
    path: string,
    query: Record<string, string>,
    body?: () => AsyncIterable<Buffer>,
  ): Promise<HttpReply | undefined> {
    const url = new URL(this.url);
    url.pathname = `${url.pathname.replace(/\/$/, "")}/${path.split("/").map(escapeComponent).join("/")}`;
    for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
    const attempt = async (): Promise<HttpReply> => {
      let reply = await this.transport.send({ method, url, headers: {} });
      if (reply.status === 307) {
        const headers = { "content-type": "application/octet-stream" };
        reply = await this.transport.send({
          method,
          url: new URL(reply.headers.location!),
          headers,
          body: body && Readable.from(body()),
        });
      }
      if (
        reply.status >= 500 ||
        (reply.status === 403 && /SafeMode|Standby|Retriable|datanode/i.test(reply.body.toString()))
      )
        throw new Error(reasonOf(reply));
      return reply;
    };
    const failure = (reason: string): StoreError =>
      new StoreError(
        "STORE_FAILED",
        `HDFS at ${url.origin} cannot ${query.op} ${path}: ${reason}`,
        "Check HARVESTER_ORIGINALS_URL, its user's rights, and that the data nodes can be reached.",
      );
    const reply = await pRetry(attempt, RETRIES).catch((error: unknown) => Promise.reject(failure(messageOf(error))));
    if (reply.status < 300) return reply;
    if (reply.body.includes("FileNotFoundException")) return undefined;
    throw failure(reasonOf(reply));
  }
}

function reasonOf({ status, body }: HttpReply): string {
  return `${status} ${/"message":"(.{0,200}?)(\\n|")/.exec(body.toString())?.[1] ?? ""}`.trim();
}
