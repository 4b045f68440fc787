import { reply } from "../support/api.js";

// APIs that wrap their pages, say "no data" under a 400, and now and then answer 429.

const XML = { "content-type": "application/xml" };
const REQUESTS_A_429 = 23;
const QUICK_RETRY = { delay: "1ms" };

function withRateLimit(answer) {
  return (request, number) => (number % REQUESTS_A_429 === 0 ? reply(429) : answer(request, number));
}

/** The source keys for `inEnvelope`. */
export function envelopeKeys(format) {
  const keys = { empty_when: "$status = 400 and Ack.code = '999'", error_when: "Ack.code = '500'", retry: QUICK_RETRY };
  if (format === "json") return { ...keys, records_path: "[1]" };
  if (format !== "xml") return keys;
  return { ...keys, pagination: { type: "cursor", cursor_path: "rows.token", keep_params: [] } };
}

/** Wraps an API of numbered pages. JSON gets an indexed envelope, and XML a cursor that stands for the whole query. */
export function inEnvelope(format, answer, emptyBody) {
  return withRateLimit((request, number) => {
    const { cursor, ...rest } = request.query;
    if (cursor && Object.keys(rest).length > 0) return reply(400, "<Ack><code>500</code></Ack>", XML);
    const query = cursor ? JSON.parse(Buffer.from(cursor, "hex")) : { page: 1, ...rest };
    const page = answer({ ...request, query }, number);
    if (page.status !== 200) return page;
    if (page.body === emptyBody && !cursor) return reply(400, "<Ack><code>999</code></Ack>", XML);
    if (format === "json") return { ...page, body: `[{"page":${query.page}},${page.body}]` };
    if (format !== "xml" || page.body === emptyBody) return page;
    const token = Buffer.from(JSON.stringify({ ...query, page: Number(query.page) + 1 })).toString("hex");
    return { ...page, body: page.body.replace("</rows>", `<token>${token}</token></rows>`) };
  });
}

export const DETAIL_PAGE_KEYS = {
  records_path: "results[0].items",
  pagination: { type: "cursor", cursor_path: "next" },
  retry: QUICK_RETRY,
};

/** A detail's second page is the one that gets lost, so a list could be stored in part. `detailOf` gives a 404 for that. */
export function inPages(detailOf) {
  return withRateLimit((request) => {
    if (!request.query.cursor) return { results: [{ items: ["first"] }], next: "second" };
    const detail = detailOf(request);
    return detail.status ? detail : { results: [{ items: [detail] }] };
  });
}
