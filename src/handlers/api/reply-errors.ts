import { addressOf, HttpError } from "../../clients/http/message.js";
import { stringifyTree } from "../../formats/json/tree.js";
import type { ApiSource } from "../../schema/api-source.js";
import { formatPath } from "../../schema/path.js";
import { quote } from "../../schema/words.js";
import type { Envelope } from "./envelope.js";
import { plainName } from "./signs.js";

// Some APIs answer 200, and put the error into the reply.

type Redact = (text: string) => string;

const NOTHING = /^(null|"?(false|0*)"?|\[\]|\{\})$/;
/** A 404 is how some say that there are no more records. */
const FAILED = /^"?(false|error|fail|failed|failure|(?!404)[45]\d\d)"?$/i;
const NAMES = {
  error: /^(errors?|err(or)?(message|msg|code|description)|fault|exception)$/,
  outcome: /^((is)?success|ok|status|(status)?code)$/,
  message: /^(message|msg|detail|reason)$/,
};
const NO_ERROR = /^"?(ok|success|200)\W*$/i;
const SUCCESS = /^"(?!.*(\bnot\b|n't|fail|error|unable)).*\bsuccess/i;
const NO_DATA = /^"no (more |matching )?(data|records?|results?|items?|rows?)( (were |was )?(found|available))?\W*"$/i;

export function checkErrorPath(reply: Envelope, path: string | undefined, redact: Redact): void {
  if (path !== undefined && !NOTHING.test(saidAt(reply, path))) throw apiError(reply, [path], redact);
}

/** For a reply that has no data. With a sign of failure that is no empty result, whether or not the config thought of it. */
export function checkUsualSigns(reply: Envelope, redact: Redact): void {
  const [errors, messages] = [toldIn(reply, NAMES.error), toldIn(reply, NAMES.message)];
  const failed = [
    ...errors.filter((path) => !NO_ERROR.test(saidAt(reply, path))),
    ...pathsIn(reply, NAMES.outcome).filter((path) => FAILED.test(saidAt(reply, path))),
  ];
  if (failed.length > 0 && ![...errors, ...messages].some((path) => NO_DATA.test(saidAt(reply, path))))
    throw apiError(reply, [...failed, ...messages], redact, "error_path");
}

export function checkEmptyPage(reply: Envelope, source: ApiSource, redact: Redact): void {
  if (source.error_path !== undefined) return;
  checkUsualSigns(reply, redact);
  // Null may be an empty list, but with a message beside it that is not certain.
  if (source.records_optional || source.records_path === undefined || reply.get(source.records_path) !== "null") return;
  const messages = toldIn(reply, NAMES.message);
  const isWell =
    pathsIn(reply, NAMES.outcome).some(
      (path) => saidAt(reply, path) === "true" || NO_ERROR.test(saidAt(reply, path)),
    ) || messages.every((path) => [NO_ERROR, SUCCESS, NO_DATA].some((words) => words.test(saidAt(reply, path))));
  if (!isWell) throw apiError(reply, messages, redact, "records_optional");
}

/** At the top or under `meta`, in any spelling. */
function pathsIn(reply: Envelope, name: RegExp): string[] {
  return [[], ["meta"]].flatMap((above) =>
    (reply.document?.keys(above) ?? [])
      .filter((key) => name.test(plainName(key)))
      .map((key) => formatPath([...above, key])),
  );
}

function toldIn(reply: Envelope, name: RegExp): string[] {
  return pathsIn(reply, name).filter((path) => !NOTHING.test(saidAt(reply, path)));
}

function saidAt(reply: Envelope, path: string): string {
  return stringifyTree(reply.get(path) ?? "null");
}

function apiError(reply: Envelope, paths: string[], redact: Redact, setting?: string): HttpError {
  const said = paths.map((path) => `${quote(path)}: ${redact(saidAt(reply, path)).slice(0, 300)}`).join(", ");
  const message = `${redact(addressOf(reply.url))} answered with an error in ${said}`;
  const advice = setting ? ` If this only means that there is no data, set ${setting}.` : "";
  return new HttpError("API_ERROR", message, `Check the request against the API's manual.${advice}`);
}
