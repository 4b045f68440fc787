import { HarvesterError } from "../../lib/problem.js";
import { plural, quote } from "../../lib/words.js";
import type { ApiSource } from "../../schema/sources/api.js";
import { addressOf, HttpError } from "../http/message.js";
import { ReplyBody, type SpooledReply } from "../http/reply-body.js";
import { serverWordsIn } from "../http/status.js";
import { type Envelope, envelopeOf } from "../session/envelope.js";
import type { HttpSession } from "../session/http-session.js";
import { plainReadContext, readPage } from "./page.js";

type Services = Pick<HttpSession, "evaluate" | "secrets">;

/** So much of a reply that is neither JSON nor XML is given to an expression, as one text. */
const MAX_TEXT_BYTES = 4096;
/** A larger reply is not searched for the server's reason. */
const MAX_EXPLAINED_LENGTH = 64 * 1024;

/** `empty_when` and `error_when`: what the config says that a reply means. */
export class Conditions {
  private readonly isSet: boolean;

  constructor(
    private readonly source: ApiSource,
    private readonly services: Services,
  ) {
    this.isSet = source.empty_when !== undefined || source.error_when !== undefined;
  }

  /**
   * Whether `empty_when` is true for a reply. Throws if `error_when` is, which takes precedence. `reply` is undefined if
   * the answer does not have the format of the data.
   */
  async meansNoData(answer: SpooledReply, reply?: Envelope): Promise<boolean> {
    if (!this.isSet) return false;
    const json = await inputOf(answer, reply ?? (await anyEnvelopeOf(answer, this.source.encoding)));
    if (await this.isTrue("error_when", answer.status, json)) throw this.errorOf(answer, json);
    if (!(await this.isTrue("empty_when", answer.status, json))) return false;
    // A test such as `$count(data) = 0` is also true for a bad request and a sign-in page.
    const mayBeFault = answer.status >= 400 || !reply?.document;
    if (mayBeFault && (await this.isTrue("empty_when", 0, json.startsWith('"') ? '""' : "{}"))) return false;
    if (reply) await this.refuseRecords(reply);
    return true;
  }

  /**
   * The reply of a failed call, if `empty_when` is true for it. A refusal of the credentials, a rate limit and a
   * server's fault never mean "no data".
   */
  async noDataIn(error: unknown): Promise<SpooledReply | undefined> {
    if (!this.isSet || !(error instanceof HttpError) || error.code !== "HTTP_STATUS" || error.isTransient)
      return undefined;
    const { reply } = error.facts;
    if (!reply || reply.status < 400) return undefined;
    const answer = { ...reply, body: await ReplyBody.from([reply.body]) };
    return (await this.meansNoData(answer)) ? answer : undefined;
  }

  private async isTrue(key: "empty_when" | "error_when", status: number, json: string): Promise<boolean> {
    const expression = this.source[key];
    if (expression === undefined) return false;
    const bound = /\$status\b/.test(expression) ? `($status := ${status}; ${expression})` : expression;
    return this.services.evaluate(key, bound, json);
  }

  /** A wrong `empty_when` must not drop records. Without `records_path`, a lone record may be the note itself. */
  private async refuseRecords(reply: Envelope): Promise<void> {
    const { source } = this;
    const count = await countRecords(reply, source);
    if (count <= (source.records_path === undefined ? 1 : 0)) return;
    const message = `empty_when is true for a reply with ${plural(count, "record")}`;
    throw new HarvesterError("API_CONDITION_FAILED", message, "Correct empty_when.");
  }

  private errorOf({ url, status }: SpooledReply, json: string): HttpError {
    const { redact } = this.services.secrets;
    const reason = json.length <= MAX_EXPLAINED_LENGTH ? redact(serverWordsIn(JSON.parse(json))) : "";
    const message = `${redact(addressOf(url))} answered ${status}, and error_when is true`;
    const hint = "Run again once the API is well. If this reply is no error, correct error_when.";
    return new HttpError("API_ERROR", reason ? `${message}. It says: ${quote(reason, 300)}` : message, hint);
  }
}

async function countRecords(reply: Envelope, source: ApiSource): Promise<number> {
  try {
    return (await readPage(reply, reply.status, 1, source, plainReadContext(source))).count;
  } catch (error) {
    if (error instanceof HarvesterError) return 0;
    throw error;
  }
}

/** A reply that says "no data" need not have the format of the data, nor the one that it announces. */
async function anyEnvelopeOf(answer: SpooledReply, encoding?: string): Promise<Envelope | undefined> {
  for (const format of ["json", "xml"] as const) {
    try {
      const reply = await envelopeOf(answer, { format, encoding });
      if (reply.document) return reply;
    } catch (error) {
      if (!(error instanceof HarvesterError)) throw error;
    }
  }
  return undefined;
}

/** What an expression is given of a reply, as JSON. */
export async function inputOf({ body }: SpooledReply, reply: Envelope | undefined): Promise<string> {
  if (reply?.document) return reply.document.jsonAt([])!.toString();
  return JSON.stringify((await body.head(MAX_TEXT_BYTES)).toString().trim());
}
