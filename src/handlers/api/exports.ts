import { randomUUID } from "node:crypto";
import { asExportFailure, type ExportAddress, type ExportWait } from "../../clients/http/accepted.js";
import { HttpFile } from "../../clients/http/file.js";
import { HttpError, type HttpRequest } from "../../clients/http/message.js";
import { ReplyBody, type SpooledReply } from "../../clients/http/reply-body.js";
import { type Param, withQueryParams } from "../../clients/session/request.js";
import { endsExport, identityOf, resumeOrStart } from "../../clients/session/resume-export.js";
import { gunzip, isGzip } from "../../formats/content.js";
import { bytesOf } from "../../lib/units.js";
import { DEFAULT_MAX_COPY_SIZE } from "../../schema/sources/url.js";
import type { StoredExport } from "../../schema/stored/export.js";
import type { ExportSlot } from "../../storage/export-vault.js";
import type { ApiContext } from "./api-context.js";
import { JobExport, type JobResult } from "./job.js";
import type { PollRequests } from "./poll-requests.js";

/** A job that is done. */
interface FinishedJob {
  id: string;
  wait: ExportWait;
  result: JobResult;
}

/** Sends the requests of one walk, and waits for the exports that they start: by a 202, or as `source.job` says. */
export class Exports {
  private readonly slots = new Set<ExportSlot>();
  private job?: FinishedJob;
  /** When the walk's first export was asked for, in this run or an earlier one. */
  private startedAt: number;

  constructor(
    private readonly api: ApiContext,
    private readonly pollRequests: PollRequests,
  ) {
    this.startedAt = api.clock.now().getTime();
  }

  /** The job whose result the walk reads. */
  get jobId(): string | undefined {
    return this.job?.id;
  }

  /** The reply to a walk's first request, which has the pagination's `params`. */
  first(params: Param[]): Promise<SpooledReply> {
    const { pollRequests } = this;
    if (!this.api.source.job) {
      const identity = (): string => identityOf(pollRequests.requestForAnyWindowEnd(params));
      return this.callOrResume(() => pollRequests.request(params, true), identity);
    }
    const slot = this.jobSlot();
    const read = async (job: FinishedJob): Promise<SpooledReply> => {
      this.job = job;
      return this.call(await this.later(params, job.id)).catch(asExportFailure);
    };
    const resume = async (started: StoredExport): Promise<SpooledReply | undefined> =>
      this.adopt(started) ? read(await this.resumeJob(started)) : undefined;
    const start = async (): Promise<SpooledReply> => read(await this.startJob(slot));
    return resumeOrStart(slot, { resume, start }, this.api.notify);
  }

  /** The request for a later page. Under `source.job` that is a page of the result of the job `jobId`. */
  async later(params: Param[], jobId: string | undefined): Promise<HttpRequest> {
    if (!this.api.source.job) return this.pollRequests.request(params, false);
    if (!this.job) {
      const started = await this.jobSlot()?.load();
      if (!started || started.id !== jobId)
        throw new HttpError("EXPORT_FAILED", "its export has expired", "Run again.");
      this.job = await this.resumeJob(started);
    }
    const request = this.job.wait.requestFor(this.job.result);
    // A next link in a result on another origin must not bring the credentials back.
    const isAway = request.url.origin !== this.api.connection.home.origin;
    return { ...request, url: withQueryParams(request.url, params), isAnonymous: isAway || request.isAnonymous };
  }

  /** The reply to a request for a later page. */
  call(request: HttpRequest): Promise<SpooledReply> {
    if (!this.job)
      return this.callOrResume(
        () => request,
        () => identityOf(request),
      );
    const { wait, result } = this.job;
    return this.download(wait, { url: request.url.href, isAnonymous: request.isAnonymous }, result.isCertain);
  }

  /** To be called once the last page has come. */
  async markFetched(): Promise<void> {
    for (const slot of this.slots) await slot.markFetched();
    this.slots.clear();
  }

  /** Gives up the walk's exports, unless a later run could still read them. */
  async failWith(error: unknown): Promise<void> {
    if (endsExport(error)) for (const slot of this.slots) await slot.remove();
  }

  /** `request` is built only when it is needed, since an earlier export may move the window's end. */
  private callOrResume(request: () => HttpRequest, identity: () => string): Promise<SpooledReply> {
    const { client } = this.api.connection;
    const slot = this.slotFor(identity);
    const resume = async (started: StoredExport): Promise<SpooledReply | undefined> => {
      if (!this.adopt(started)) return undefined;
      this.slots.add(slot!);
      return this.download(client.waitFor(request()), started.address).catch(asExportFailure);
    };
    const start = async (): Promise<SpooledReply> => {
      const sent = request();
      const reply = await client.download(sent);
      if (reply.status !== 202) return client.asData(sent, reply);
      const wait = client.waitFor(sent);
      const address = await wait.accept(reply, (given) => this.keep(slot, { id: randomUUID(), address: given }));
      return this.download(wait, address).catch(asExportFailure);
    };
    return resumeOrStart(slot, { resume, start }, this.api.notify);
  }

  private async startJob(slot: ExportSlot | undefined): Promise<FinishedJob> {
    const request = this.pollRequests.request([], false);
    const wait = this.api.connection.client.waitFor(request);
    const job = new JobExport(this.api, wait);
    const id = randomUUID();
    const started = await job.start(request, (kept) => this.keep(slot, { id, ...kept }));
    return { id, wait, result: await job.result(started) };
  }

  /** The state is asked for again even if the job was done, since a link to its result may have expired. */
  private async resumeJob(started: StoredExport): Promise<FinishedJob> {
    const wait = this.api.connection.client.waitFor(this.pollRequests.request([], false));
    return { id: started.id, wait, result: await new JobExport(this.api, wait).result(started) };
  }

  /** Makes this walk that of an earlier export. False if the export's window reaches too far. */
  private adopt({ window, startedAt = this.startedAt }: StoredExport): boolean {
    if (this.api.hasWindow && !this.pollRequests.adoptWindow(window!)) return false;
    this.startedAt = Math.min(this.startedAt, startedAt);
    return true;
  }

  private async keep(slot: ExportSlot | undefined, started: StoredExport): Promise<void> {
    if (!slot) return;
    this.slots.add(slot);
    await slot.save({ ...started, window: this.pollRequests.window, startedAt: this.startedAt });
  }

  private jobSlot(): ExportSlot | undefined {
    const { status_url, result_url } = this.api.source.job!;
    const slot = this.slotFor(() => [identityOf(this.pollRequests.requestForAnyWindowEnd([])), status_url, result_url]);
    if (slot) this.slots.add(slot);
    return slot;
  }

  /** A back-fill or a rebuild never reads an export of the live stream, nor the other way round. */
  private slotFor(identity: () => unknown): ExportSlot | undefined {
    const { exportVault, seal, side, connection } = this.api;
    return exportVault?.slot(seal, () => [identity(), side], connection.client.maxWaitMs);
  }

  /** Copies a result as a `url` source copies its file: with no limit of time, and by range where a connection breaks. */
  private async download(wait: ExportWait, address: ExportAddress, isCertain = false): Promise<SpooledReply> {
    const { connection, source } = this.api;
    const { client } = connection;
    const first = await client.openResult(wait, address, isCertain);
    const request = first.resultRequest!;
    if (first.status === 204) return { ...first, body: await ReplyBody.from(first.body.chunks()) };
    const maxBytes = bytesOf(source.max_reply_size ?? DEFAULT_MAX_COPY_SIZE);
    const file = await HttpFile.of(client, request, first);
    const { body, of } = await file.copy({ maxBytes, isKnown: () => Promise.resolve(false) });
    // These describe one export's result, and must not make the request for the next export conditional.
    const { etag, "last-modified": lastModified, ...headers } = of.first.headers;
    // The poll takes this for the time of its records, which is when the export began.
    headers.date = new Date(Math.min(this.startedAt, Date.parse(headers.date ?? "") || Infinity)).toUTCString();
    return client.asData(request, { ...of.first, headers, body: await unpacked(body, maxBytes) });
  }
}

async function unpacked(body: ReplyBody, maxBytes: number): Promise<ReplyBody> {
  if (!isGzip(await body.head(2))) return body;
  return ReplyBody.from(gunzip(body.chunks(), undefined, maxBytes)).finally(() => body.close());
}
