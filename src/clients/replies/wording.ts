import { matchesAny } from "../../lib/words.js";

// The key names and phrases by which replies signal success, failure and "no records". Names are matched after
// `plainName`.

export const NAMES = {
  error: /^(errors?|err(or)?(messages?|msg|code|description|response)|fault|exception)$/,
  outcome: /^((is)?success|ok|status|(status)?code)$/,
  message: /^(messages?|msg|detail|reason|note|information)$/,
  /** Other keys that error replies usually have. */
  incidental:
    /^(type|title|time(stamp)?|path|instance|details|description|info|hint|text|meta|extensions|documentationurl|retryafter|(request|trace|correlation)id|(api)?version|jsonrpc|xmlns.*)$/,
};

/** Broader than `NAMES`. A key that matches is no sign of failure by itself: its value has to be examined. */
export const STATUS_NAME =
  /status$|^(ret|res|resp|response|result|return|status|err|error|api)?(code|state)$|^((is)?success|ok|s|stat|ret|rc|result|ack|errno)$/;
export const MESSAGE_NAME = /(message|msg)$|^(reason|note|info|information)$/;
export const DATA_NAME = /^(data|results?|items|records|rows|list|values?|response|payload)$/;
/** Keys that a reply has only when the server refuses the call, as for throttling or maintenance. */
export const REFUSAL_NAME = /maintenance|throttl|retry|ratelimit|quota|unavailable/;

// These match a value's JSON text.
export const NOTHING = /^(null|"?(false|0*)"?|\[\]|\{\})$/;
/** 404 is excluded, since some APIs use it to say that there are no more records. */
export const FAILED = /^"?(false|error|fail|failed|failure|(?!404)[45]\d\d)"?$/i;
export const PENDING = /^"(pending|processing|queued|accepted|in[ _-]?progress)"$/i;
export const NO_ERROR = /^"?(ok|success|200|none|no[ _]?errors?)\W*$/i;
export const SUCCESS = /^"(?!.*(\bnot\b|n't|fail|error|unable)).*\bsuccess/i;
export const NO_DATA =
  /^"no (more |matching )?(data|records?|results?|items?|rows?)( (were |was )?(found|available))?\W*"$/i;
/** Looser than `NO_DATA`, for a reply that has no sign of failure: "No orders", "No matching data found for …". */
const NONE_FOUND =
  /\b(no|zero|0)[ _](more[ _]|matching[ _]|new[ _])?(data|content|records?|results?|items?|rows?|entries|matches)(\b|_found)|\bnothing (found|new)|^"(no|0) (new |more )?(?!access)\w+s( found)?\W*"$|^"empty"$|\bup to date|\bend of (the )?(list|data|results)/i;
/** Words that make a "no data" message a failure, as in "no data due to a timeout". */
const EXCUSE =
  /\b(because|due to|could|can(not|'t)?|unable|fail\w*|errors?|down|unreachable|offline|timeout|denied|expired|invalid|exceeded|yet)\b/i;
const WELL = /^"?(true|2\d\d|up|healthy|done|completed?|finished|succeeded)"?$/i;
/** A fault of the call or the account, which is never an answer about one record. */
export const CALL_FAULT = /quota|limit|credits|api.?key|token|auth|forbidden|denied|timeout/i;
export const TROUBLE =
  /temporar(il)?y|(service|server|backend) (is )?(\w+ )?(unavailable|busy|down)|try (again|later)|(under|for) maintenance|timed out|rate limit|quota exceeded|too many requests|overloaded|\bnotok\b|internal (server )?error/i;

export function saysNone(text: string): boolean {
  return NONE_FOUND.test(text) && !EXCUSE.test(text);
}

export function saysWell(text: string): boolean {
  return matchesAny(text, [WELL, NO_ERROR, SUCCESS]);
}

export function plainName(key: string): string {
  return key.toLowerCase().replace(/[^a-z]/g, "");
}

/** Whether a key is typical of error and status replies, and so says nothing of what kind of data a reply holds. */
export function isEnvelopeKey(key: string): boolean {
  return matchesAny(plainName(key), Object.values(NAMES));
}
