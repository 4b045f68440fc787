import { asExportFailure, type ExportAddress, type ExportWait, locationOf } from "../../clients/http/accepted.js";
import type { HttpRequest } from "../../clients/http/message.js";
import { release, type SpooledReply } from "../../clients/http/reply-body.js";
import { parseDocument, serverWordsIn } from "../../clients/http/status.js";
import { statusPageOf } from "../../clients/http/status-page.js";
import { inputOf } from "../../clients/replies/conditions.js";
import { checkErrorPath } from "../../clients/replies/reply-errors.js";
import { type Envelope, envelopeOf } from "../../clients/session/envelope.js";
import { RequestBuilder } from "../../clients/session/request.js";
import { scalarOf } from "../../formats/json/lookup.js";
import { parseTree, stringifyTree } from "../../formats/json/tree.js";
import { ignoring } from "../../lib/problem.js";
import { quote, quoteAll } from "../../lib/words.js";
import { placeholdersIn } from "../../schema/config/template.js";
import { isFromJob, type Job } from "../../schema/sources/job.js";
import type { StoredExport } from "../../schema/stored/export.js";
import type { ApiContext } from "./api-context.js";

/** Where a finished job's records are. */
export interface JobResult extends ExportAddress {
  /** False if the address may still give a status page. */
  isCertain: boolean;
}

/** A reply about a job. `document` is undefined unless it is JSON or XML. */
interface JobReply {
  answer: SpooledReply;
  document?: Envelope;
}

type Started = Pick<StoredExport, "address" | "values">;

/** One export under `source.job`: it starts it, and asks for its state until it is done. */
export class JobExport {
  private readonly job: Job;
  /** The placeholders' values so far. A reply that lacks one leaves the earlier value. */
  private values: Record<string, string> = {};

  constructor(
    private readonly api: ApiContext,
    private readonly wait: ExportWait,
  ) {
    this.job = api.source.job!;
  }

  /** `keep` is given what a later run needs to go on. `done_when` is not asked, since "ok" may only mean "started". */
  async start(request: HttpRequest, keep: (started: Started) => Promise<void>): Promise<Started> {
    const { answer, started } = await this.read(request, async (reply) => {
      const { url, isSeeOther, isAnonymous } = reply.answer;
      const address = await this.statusAddress(reply, isSeeOther ? { url: url.href, isAnonymous } : undefined);
      return { answer: reply.answer, started: { address, values: this.values } };
    });
    await keep(started);
    await this.wait.pauseAfter(answer);
    return started;
  }

  async result(started: Started): Promise<JobResult> {
    let { address } = started;
    this.values = started.values ?? {};
    for (;;) {
      const request = { ...this.wait.requestFor(address), stopsAtResult: true };
      const { answer, result, said } = await this.read(request, async (reply) => {
        const result = await this.resultIn(reply, address);
        if (!result) address = await this.statusAddress(reply, address);
        const page = await statusPageOf(reply.answer.body.bytes, true);
        return { answer: reply.answer, result, said: page && "said" in page ? page.said : undefined };
      }).catch(asExportFailure);
      if (result) return result;
      await this.wait.pauseAfter(answer, said);
    }
  }

  /** Sends a request about the job, throws if the job has failed, and gives what `use` makes of the reply. */
  private async read<Value>(request: HttpRequest, use: (reply: JobReply) => Promise<Value>): Promise<Value> {
    const { connection, source, secrets } = this.api;
    const answer = await connection.client.download(request);
    try {
      if (answer.status >= 300) return await use({ answer });
      const paths = this.placeholderNames().map(pathOf);
      const reply = { answer, document: await documentOf(answer, [...paths, source.error_path]) };
      for (const name of this.placeholderNames()) {
        const value = reply.document?.get(pathOf(name));
        if (scalarOf(value) !== undefined) this.values = { ...this.values, [name]: stringifyTree(value!) };
      }
      if (reply.document) checkErrorPath(reply.document, source.error_path, secrets.redact);
      await this.checkFailure(reply);
      return await use(reply);
    } finally {
      await release(answer);
    }
  }

  private async checkFailure(reply: JobReply): Promise<void> {
    const { failed_when } = this.job;
    if (failed_when !== undefined && !(await this.isTrue("failed_when", reply))) return;
    const page = await statusPageOf(reply.answer.body.bytes, true);
    if (page?.state === "failed") throw this.wait.failed(page.said);
    if (failed_when === undefined) return;
    throw this.wait.failed((await wordsIn(reply)) || `${failed_when} is true, and the reply gives no reason`);
  }

  /** Undefined while the job is running. */
  private async resultIn(reply: JobReply, asked: ExportAddress): Promise<JobResult | undefined> {
    const { answer } = reply;
    const { result_url } = this.job;
    const location = locationOf(answer);
    if (answer.status >= 300 && location) return { ...location, isCertain: answer.status === 303 };
    if (answer.status === 202 || !(await this.isTrue("done_when", reply))) return undefined;
    if (result_url !== undefined) return { ...(await this.fill("result_url", reply)), isCertain: true };
    // With `records_path`, the reader itself refuses a status that has no records in it.
    return location
      ? { ...location, isCertain: true }
      : { ...asked, isCertain: this.api.source.records_path !== undefined };
  }

  private async statusAddress(reply: JobReply, earlier?: ExportAddress): Promise<ExportAddress> {
    if (this.job.status_url !== undefined) return this.fill("status_url", reply, earlier);
    const address = (earlier && reply.answer.status !== 202 ? undefined : locationOf(reply.answer)) ?? earlier;
    if (address) return { url: address.url, isAnonymous: address.isAnonymous };
    throw await this.lacking("Location header", reply, "Set source.job.status_url.");
  }

  private async fill(
    key: "status_url" | "result_url",
    reply: JobReply,
    earlier?: ExportAddress,
  ): Promise<ExportAddress> {
    const template = this.job[key]!;
    const missing = placeholdersIn(template).find((each) => isFromJob(each) && !(each.name in this.values));
    if (missing) throw await this.lacking(quote(pathOf(missing.name)), reply, `Correct source.job.${key}.`);
    const { secrets, connection } = this.api;
    const isFromReply = template.startsWith("${job.");
    const base = isFromReply ? reply.answer.url : connection.home;
    const builder = new RequestBuilder(secrets, ({ name }) => parseTree(this.values[name]!), base);
    const { href } = builder.build({ url: template }).url;
    if (href === earlier?.url) return { url: href, isAnonymous: earlier.isAnonymous };
    return { url: href, isAnonymous: isFromReply && reply.answer.isAnonymous };
  }

  private async lacking(what: string, reply: JobReply, hint: string): Promise<Error> {
    const keys = quoteAll(reply.document?.document?.keys() ?? []) || "no keys";
    const words = await wordsIn(reply);
    return this.wait.failure(
      "EXPORT_UNCLEAR",
      `gave a reply with no ${what}; it has ${keys}${words && `, and says: ${words}`}`,
      hint,
    );
  }

  private async isTrue(key: "done_when" | "failed_when", { answer, document }: JobReply): Promise<boolean> {
    return this.api.httpSession!.evaluate(`source.job.${key}`, this.job[key]!, await inputOf(answer, document));
  }

  private placeholderNames(): string[] {
    const { status_url = "", result_url = "" } = this.job;
    return [status_url, result_url]
      .flatMap(placeholdersIn)
      .filter(isFromJob)
      .map(({ name }) => name);
  }
}

function pathOf(placeholderName: string): string {
  return placeholderName.slice("job.".length);
}

/** A status need not have the format of the result, nor the one that it announces. */
async function documentOf(answer: SpooledReply, paths: (string | undefined)[]): Promise<Envelope | undefined> {
  const isXml = /^\s*</.test((await answer.body.head(100)).toString());
  return envelopeOf(answer, { format: isXml ? "xml" : "json", paths }).catch(ignoring("FORMAT_MISMATCH", "FILE_EMPTY"));
}

async function wordsIn({ answer: { body } }: JobReply): Promise<string> {
  return body.bytes ? serverWordsIn(await parseDocument(body.bytes)) : "";
}
