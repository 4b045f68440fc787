import type { IncomingHttpHeaders } from "node:http";

export interface RangeReply {
  status: number;
  headers: Record<string, string>;
  /** The bytes of the file to send. */
  start: number;
  end: number;
}

/** How a web server answers a request for a file. `validator` is an ETag in its quotes, or else a date. */
export function rangeReply(asked: IncomingHttpHeaders, size: number, validator: string): RangeReply {
  const named = { [validator.endsWith('"') ? "etag" : "last-modified"]: validator };
  if (asked["if-none-match"] === validator) return { status: 304, headers: named, start: 0, end: 0 };
  const isSameVersion = (asked["if-range"] ?? validator) === validator;
  const range = isSameVersion ? /^bytes=(\d+)-(\d+)$/.exec(asked.range ?? "") : null;
  const start = range ? Number(range[1]) : 0;
  const end = range ? Math.min(size, Number(range[2]) + 1) : size;
  const headers = {
    ...named,
    "accept-ranges": "bytes",
    "content-length": String(end - start),
    ...(range && { "content-range": `bytes ${start}-${end - 1}/${size}` }),
  };
  return { status: range ? 206 : 200, headers, start, end };
}
