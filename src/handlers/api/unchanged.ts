import { hash } from "node:crypto";
import type { HttpReply } from "../../clients/http/message.js";

/** What tells whether a reply is the last one again. */
export interface Validators {
  /** A digest of what was asked, and of the config that the reply was stored under. */
  request: string;
  etag?: string;
  last_modified?: string;
  /** False if the reply came in the second of its last change, when another change would have the same date. */
  is_settled: boolean;
  content: string;
}

export function validatorsOf({ headers, body }: HttpReply, request: string): Validators | undefined {
  const { etag, "last-modified": last_modified, date } = headers;
  if (!etag && !last_modified) return undefined;
  const is_settled = !(Date.parse(date ?? "") <= Date.parse(last_modified ?? ""));
  return { request, etag, last_modified, is_settled, content: hash("sha256", body, "base64url") };
}

export function conditionalHeaders({ etag, last_modified, is_settled }: Validators): Record<string, string> {
  return {
    ...(etag && { "if-none-match": etag }),
    ...(last_modified && is_settled && { "if-modified-since": last_modified }),
  };
}

export function isSameReply(last: Validators, now: Validators | undefined): boolean {
  return now?.content === last.content && now.etag === last.etag && now.last_modified === last.last_modified;
}
