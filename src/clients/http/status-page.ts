import { parseDocument, serverWordsIn } from "./status.js";

// An export's address may answer 200 with a page about the work, such as `{"status": "running"}`. That is never data.

export type StatusPage =
  { state: "running" | "unclear"; said: string } | { state: "failed"; said: string } | { state: "done"; link: string };

/** One value of a page, with the path that leads to it. */
export interface Field {
  path: string;
  /** Its key, in lower case and with letters only. */
  name: string;
  value: unknown;
}

const MAX_DEPTH = 4;
const STATE_NAME = /^(job|export|task|report|operation|processing|query|async|run)?(status|state|phase)$/;
const FLAG_NAME = /^(is|job)?(done|ready|completed?|finished)$/;
const RUNNING =
  /^(\w*(pend|process|runn|wait|start|prepar|generat|export|execut|work|build|creat|initiali[sz]|provision)ing|(job)?((en)?queued|inqueue|accepted|submitted|scheduled|requested|created|started|inprogress|not(started|ready)))$/;
const FAILED = /^(job)?(fail(ed|ure)?|error(ed)?|fatal|cancell?ed|aborted|expired|timedout|rejected)$/;
const DONE = /^(job)?(done|completed?|finished|succeeded|ready|available)$/;
const RESULT_LINK = /^(download|result|results|file|export|output|signed|presigned|resource)(url|uri|link|location)$/;
const ANY_LINK = /^(url|uri|link|href|location|download|result|file|output)$/;
const DATA_NAME = /^(data|results?|items|records|rows|list|values?|response|payload)$/;
const NO_DATA_LIST = /(files|urls|links|errors|warnings|parts|outputs?|chunks|fields|columns|messages)$/;
const JOB_NAME =
  /^(id|\w*(job|export|task|operation)\w*|progress|percent\w*|eta|message|\w+(ed|es)at|\w*(status|state))$/;

/** Undefined if the body is data. `wasRunning` says that this address has given a status page before. */
export async function statusPageOf(body: Buffer | undefined, wasRunning: boolean): Promise<StatusPage | undefined> {
  const content = body && (await parseDocument(body));
  const fields = fieldsOf(content);
  const hasList = fields.some(({ name, value }) => isRecordList(value) && !NO_DATA_LIST.test(name));
  // Beside a list of records, a status deeper down describes something else.
  const states = fields.filter((field) => isState(field) && !(hasList && field.path.includes(".")));
  const saying = (words: RegExp): Field | undefined => states.find((field) => words.test(wordOf(field)));
  const failed = saying(FAILED);
  if (failed) return { state: "failed", said: [describe(failed), serverWordsIn(content)].filter(Boolean).join(": ") };
  const running = saying(RUNNING);
  if (running) return { state: "running", said: describe(running) };
  if (hasList) return undefined;
  const done = saying(DONE);
  const link = linkAmong(fields, RESULT_LINK) ?? (done && linkAmong(fields, ANY_LINK));
  const hasData = fields.some((field) => DATA_NAME.test(field.name) && holdsData(field, states));
  const isAboutJob = done !== undefined || wasRunning || fields.every(isJobField);
  if (link && (isAboutJob || states.length > 0)) return { state: "done", link: link.value as string };
  if (hasData || !isAboutJob || states.length === 0) return undefined;
  return { state: "unclear", said: describe(done ?? states[0]!) };
}

/** For an address that should have the result, whose fields may be anything: a page that only tells of running work. */
export async function bareStatusPageOf(body: Buffer | undefined): Promise<StatusPage | undefined> {
  const page = await statusPageOf(body, true);
  return page?.state === "running" && fieldsOf(await parseDocument(body!)).every(isJobField) ? page : undefined;
}

/** What a 202 with no `Location` suggests for `source.job`. */
export async function jobSuggestedBy(body: Buffer | undefined): Promise<Record<string, string>> {
  const fields = fieldsOf(body && (await parseDocument(body)));
  const link = linkAmong(fields, /^((status|poll|job|monitor)(url|uri|link)|url|href|self|location)$/);
  const id = fields.find(({ name, value }) => /id$|^(job|export|task)$/.test(name) && typeof value !== "object");
  const state = fields.find(({ name }) => STATE_NAME.test(name))?.path ?? "status";
  return {
    status_url: link ? `\${job.${link.path}}` : `/PATH/\${job.${id?.path ?? "id"}}`,
    done_when: `${state} = 'done'`,
    result_url: "${job.download_url}",
  };
}

function fieldsOf(content: unknown, above: string[] = []): Field[] {
  if (!isObject(content) || above.length === MAX_DEPTH) return [];
  const members = Object.entries(content as Record<string, unknown>);
  const own = members.map(([key, value]) => ({ path: [...above, key].join("."), name: lettersOf(key), value }));
  return [...own, ...members.flatMap(([key, value]) => fieldsOf(value, [...above, key]))];
}

function isState({ name, value }: Field): boolean {
  return typeof value === "boolean" ? FLAG_NAME.test(name) : typeof value === "string" && STATE_NAME.test(name);
}

function isJobField({ name, value }: Field): boolean {
  return isObject(value) || JOB_NAME.test(name) || RESULT_LINK.test(name);
}

function wordOf({ value }: Field): string {
  if (typeof value === "boolean") return value ? "done" : "running";
  return lettersOf(value as string);
}

/** An object that holds the state itself only wraps the status page. */
function holdsData({ path, value }: Field, states: Field[]): boolean {
  return isObject(value) && !states.some((state) => state.path.startsWith(`${path}.`));
}

function isRecordList(value: unknown): boolean {
  return Array.isArray(value) && value.every((item) => typeof item === "object");
}

function linkAmong(fields: Field[], names: RegExp): Field | undefined {
  return fields.find(({ name, value }) => names.test(name) && typeof value === "string" && /^(https?:)?\//.test(value));
}

function describe({ path, value }: Field): string {
  return `${path} is ${JSON.stringify(value)}`;
}

function isObject(value: unknown): value is object {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function lettersOf(text: string): string {
  return text.toLowerCase().replace(/[^a-z]/g, "");
}
