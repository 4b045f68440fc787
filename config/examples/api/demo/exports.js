// An export of the readings: start it, ask until it is ready, and download a gzipped CSV file.
import { gzipSync } from "node:zlib";
import { READINGS } from "./basics.js";
import { json, Reply } from "./reply.js";

const jobs = new Map();
const unknownJob = () => json(404, { message: "No such export" });

function start(_, { body }) {
  const { from, to } = JSON.parse(body);
  const id = jobs.size + 1;
  jobs.set(id, { from: Date.parse(from), to: Date.parse(to), looks: 0 });
  return json(202, { id, state: "queued" });
}

/** An export is ready at the second look. */
function status(_, { id, url }) {
  const job = jobs.get(id);
  if (!job) return unknownJob();
  job.looks += 1;
  if (job.looks === 1) return { id, state: "running" };
  if (!(job.from <= job.to)) return { id, state: "failed", error: "`from` and `to` must be times, in that order" };
  return { id, state: "ready", download_url: `${url.origin}/downloads/${id}/usage.csv.gz` };
}

function download(_, { id }) {
  const job = jobs.get(id);
  if (!job) return unknownJob();
  const rows = READINGS.filter(
    ({ updated_at }) => Date.parse(updated_at) >= job.from && Date.parse(updated_at) < job.to,
  );
  const lines = rows.map(({ meter, kwh, updated_at }) => `${meter},${updated_at},${kwh.toFixed(2)}\n`);
  return new Reply(200, "application/gzip", gzipSync(`meter,at,kwh\n${lines.join("")}`));
}

export const EXPORTS = { "/exports": start, "/exports/{id}": status, "/downloads/{id}/usage.csv.gz": download };
