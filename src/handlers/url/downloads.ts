import { unescape } from "node:querystring";
import { HttpFile } from "../../clients/http/file.js";
import type { HttpRequest } from "../../clients/http/message.js";
import { redactBody } from "../../clients/http/redact-body.js";
import type { ReplyBody } from "../../clients/http/reply-body.js";
import type { StreamedReply } from "../../clients/http/streamed-body.js";
import { SECRET_IN_DATA } from "../../clients/secrets.js";
import type { Context } from "../../clients/session/context.js";
import type { HttpSession } from "../../clients/session/http-session.js";
import { RequestBuilder } from "../../clients/session/request.js";
import { endsExport, identityOf, openOrResume } from "../../clients/session/resume-export.js";
import { sha256Of } from "../../formats/content.js";
import { digest } from "../../lib/digest.js";
import { HarvesterError } from "../../lib/problem.js";
import { Seal } from "../../lib/seal.js";
import { bytesOf } from "../../lib/units.js";
import { DEFAULT_MAX_COPY_SIZE, fileScope, type UrlSource } from "../../schema/sources/url.js";
import type { SourceRecord } from "../../schema/stored/log.js";
import type { ExportVault } from "../../storage/export-vault.js";
import { FETCHED_BYTES, type RemoteFile } from "../remote-files.js";
import { checkIsFile } from "./not-a-file.js";

const NAME_IF_NONE = "file";
const MAX_NAME_BYTES = 150;

/** What the pipeline has of the file. */
export interface Known {
  earlier?: Pick<SourceRecord, "version" | "content" | "deleted">;
  isDue: (version: string) => boolean;
}

/**
 * The last part of the URL's path. It comes from the config alone: a name from a redirect or a header may change with
 * each version, whose output would then stand beside the earlier one's, and a filled-in URL may hold a secret.
 */
export function fileNameOf({ url }: Pick<UrlSource, "url">): string {
  const [, ...segments] = url.replace(/^\w+:\/\/|[?#][^]*/g, "").split("/");
  const name = unescape(segments.findLast(Boolean) ?? "").replace(/[/\\\p{Cc}]/gu, "_");
  const isUsable = !name.includes("${") && !/^[\s.]*$/.test(name) && Buffer.byteLength(name) <= MAX_NAME_BYTES;
  return isUsable ? name : NAME_IF_NONE;
}

/** Fetches the file of a `url` source, as often as it is asked to. */
export class Downloads {
  private readonly name: string;
  private readonly request: HttpRequest;
  /** Starts each version that comes from headers, since two addresses may have the same ETag. */
  private readonly address: string;
  private readonly seal: Seal;

  constructor(
    private readonly source: UrlSource,
    private readonly httpSession: HttpSession,
    private readonly notify: Context["notify"],
    /** Absent if nothing may be stored. */
    private readonly exportVault?: ExportVault,
  ) {
    this.name = fileNameOf(source);
    this.request = new RequestBuilder(httpSession.secrets).build(source);
    this.seal = new Seal(
      JSON.stringify([identityOf(this.request), source.auth && httpSession.secrets.fill(JSON.stringify(source.auth))]),
    );
    this.address = digest(fileScope(source)).slice(0, 8);
  }

  /** Yields the file if it is due. It can be read until the generator goes on. */
  async *fetch(known: Known): AsyncGenerator<RemoteFile> {
    const { client } = this.httpSession.source!;
    // Once the file is committed its version differs, so its export is never read again.
    const identity = (): unknown => known.earlier?.version ?? null;
    const slot = this.exportVault?.slot(this.seal, identity, client.maxWaitMs);
    try {
      const open = (request: HttpRequest): Promise<StreamedReply> => openOrResume(client, request, slot, this.notify);
      const file = await HttpFile.open(client, this.request, this.etagOf(known), open);
      if (file) yield* this.ifDue(file, known);
    } catch (error) {
      if (endsExport(error)) await slot?.remove();
      throw error;
    }
    await slot?.remove();
  }

  private async *ifDue(file: HttpFile, known: Known): AsyncGenerator<RemoteFile> {
    try {
      const version = this.versionOf(file);
      if (version !== undefined && !known.isDue(version)) return;
      const isInPlace = file.offersRanges && file.size! > FETCHED_BYTES && version && (await file.servesRanges());
      if (isInPlace) yield this.inPlace(file, version);
      else yield* this.copied(file, known);
    } finally {
      await file.close();
    }
  }

  private inPlace(file: HttpFile, version: string): RemoteFile {
    const size = file.size!;
    return {
      version,
      modifiedAt: timeOf(file),
      input: { name: this.name, size, bytes: (start = 0, end = size) => file.bytes(start, end) },
      sha256: () => Promise.resolve(undefined),
    };
  }

  private async *copied(file: HttpFile, { earlier, isDue }: Known): AsyncGenerator<RemoteFile> {
    const { source, name } = this;
    const { body: original, of } = await file.copy({
      maxBytes: bytesOf(source.max_reply_size ?? DEFAULT_MAX_COPY_SIZE),
      isKnown: async (copy) => earlier?.content === (await sha256Of(copy.chunks())),
    });
    let body = original;
    try {
      body = await this.withoutSecrets(original);
      await checkIsFile({ ...of.first, body }, source, name, this.httpSession.secrets.redact);
      const content = await sha256Of(body.chunks());
      // New headers on the same bytes must not bring back output that was removed.
      const isTakenOut = earlier?.deleted && earlier.content === content;
      const version = isTakenOut ? earlier.version : (this.versionOf(of) ?? content);
      if (!isDue(version)) return;
      if (body !== original) this.notify(SECRET_IN_DATA);
      const input = { name, size: body.size, bytes: body.chunks.bind(body) };
      yield { version, modifiedAt: timeOf(of), input, sha256: () => Promise.resolve(content) };
    } finally {
      await original.close();
      await body.close();
    }
  }

  /** Hides credentials that the server repeats, as in an API's reply. That would damage a file which is not text. */
  private async withoutSecrets(body: ReplyBody): Promise<ReplyBody> {
    const redaction = this.httpSession.secrets.redactionOfData();
    const redacted = redaction ? await redactBody(body, redaction) : body;
    if (redacted === body || ["csv", "json", "xml"].includes(this.source.format)) return redacted;
    await redacted.close();
    const hint = "Use a credential that the file does not hold.";
    throw new HarvesterError("SECRET_IN_FILE", `${this.name} holds a secret of its request, and is not stored`, hint);
  }

  /** Undefined if only the bytes can tell. */
  private versionOf({ size, etag, lastModified }: HttpFile): string | undefined {
    if (etag !== undefined && !this.httpSession.secrets.isIn(etag)) return `${this.address} etag ${etag}`;
    return lastModified && `${this.address} time ${Date.parse(lastModified)} ${size ?? ""}`.trim();
  }

  /** The ETag of the stored version, if that needs no reading. */
  private etagOf({ earlier, isDue }: Known): string | undefined {
    const start = `${this.address} etag `;
    return earlier?.version.startsWith(start) && !isDue(earlier.version)
      ? earlier.version.slice(start.length)
      : undefined;
  }
}

function timeOf({ lastModified }: HttpFile): string | undefined {
  return lastModified && new Date(lastModified).toISOString();
}
