import { apiServer, reply } from "./api.js";

export const JOB = {
  status_url: "/jobs/${job.id}",
  done_when: "status = 'done'",
  result_url: "${job.download_url}",
};
export const SIGNATURE = "c2lnbmVkLWxpbmstMDEyMzQ1";

/**
 * A third party's API of exports, with their files on a second origin. `resultOf` is given the request that starts one.
 * Under the style "job" that is answered with an id, and under "accepted" with a 202 and a `Location`.
 * `intercept` may answer any request to either server.
 */
export async function exportServer(resultOf, { style = "job", polls = 2, clock, intercept } = {}) {
  const jobs = [];
  const jobAt = (path) => jobs[Number(/\/(\d+)(\/|$)/.exec(path)[1]) - 1];
  const serve = (answer) =>
    apiServer(async (request, n, outgoing) => (await intercept?.(request, n, outgoing)) ?? answer(request), { clock });
  const files = await serve((request) => {
    const { result } = jobAt(request.path);
    if (request.query.sig !== SIGNATURE) return reply(403);
    return typeof result === "function" ? result(request) : result;
  });
  const api = await serve((request) => {
    if (!request.path.startsWith("/jobs/")) {
      const id = jobs.push({ request, result: resultOf(request), polls });
      return style === "job" ? { id, status: "queued" } : reply(202, "", { location: `/jobs/${id}` });
    }
    const job = jobAt(request.path);
    if (job.isExpired) return reply(404, { error: "no such export" });
    if (job.polls-- > 0) return { status: "running" };
    const link = `${files.url}/files/${jobs.indexOf(job) + 1}/${SIGNATURE}?sig=${SIGNATURE}`;
    return style === "job" ? { status: "done", download_url: link } : reply(303, "", { location: link });
  });
  const source = { type: "api", url: `${api.url}/exports`, job: style === "job" ? JOB : undefined };
  return { api, files, jobs, source };
}
