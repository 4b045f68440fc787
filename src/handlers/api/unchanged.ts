import type { SpooledReply } from "../../clients/http/reply-body.js";

/**
 * Cache validators (ETag, Last-Modified and a body hash), to detect that a reply has not changed since the last poll.
 */
export interface Validators {
  /** A digest of what was asked, and of the config that the reply was stored under. */
  request: string;
  etag?: string;
  last_modified?: string;
  /**
   * False if the reply was sent in the same second as its Last-Modified, since a further change could have the same
   * date.
   */
  is_settled: boolean;
  content: string;
}

export async function validatorsOf({ headers, body }: SpooledReply, request: string): Promise<Validators | undefined> {
  const { etag, "last-modified": last_modified, date } = headers;
  if (!etag && !last_modified) return undefined;
  const is_settled = !(Date.parse(date ?? "") <= Date.parse(last_modified ?? ""));
  return { request, etag, last_modified, is_settled, content: await body.sha256() };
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
