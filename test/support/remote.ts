import { createHash } from "node:crypto";
import { rangeReply } from "../../scripts/services/ranges.js";
import { PASSWORD, USER } from "../../scripts/services/server.js";
import { runOperation, runPipeline } from "../../src/index.js";
import { statusOf } from "../../src/inspect/status.js";
import { apiServer } from "./api.js";
import { fakeClock, newWorld, serverSettings } from "./world.js";

/** A CSV file that is too large to be fetched whole: 18 MB. */
export const LARGE_ROWS = 90_000;
export function largeCsv(tag = "a") {
  const text = tag.repeat(194);
  return Buffer.from(`id,text\n${Array.from({ length: LARGE_ROWS }, (_, i) => `${i + 1},${text}\n`).join("")}`);
}

function pipelineOf(world, given) {
  const config = (source, rest) =>
    JSON.parse(JSON.stringify({ id: world.id, source: { ...given, ...source }, ...rest }));
  const { settings } = world;
  const run = (source, rest, options) => runPipeline(config(source, rest), { settings, ...options });
  return {
    ...world,
    config,
    run,
    operate: (operation, source) => runOperation(world.id, operation, { settings, config: config(source) }),
    outputs: async () =>
      (await world.store.list(`harvest/${world.id}/`)).map(({ key }) => key.split("/").slice(2).join("/")),
    ids: async () => (await world.lines()).map((line) => JSON.parse(line).id),
    health: async () => (await statusOf(world.store, world.id)).health,
    /** Polls once for each step, and takes that step before the poll. */
    poll(steps, source, rest, options) {
      const clock = fakeClock(new Date().toISOString());
      const { time, sleep } = clock;
      let next = 0;
      clock.sleep = async (ms, signal) => {
        if (clock.time + ms >= time + (next + 1) * 3_600_000) await steps[++next]();
        return sleep(ms, signal);
      };
      const end_date = new Date(time + (steps.length - 0.5) * 3_600_000).toISOString();
      const polling = { mode: "polling", interval: "1h", end_date, ...source };
      return Promise.resolve(steps[0]()).then(() => run(polling, rest, { clock, ...options }));
    },
  };
}

/** A pipeline that reads `outgoing/` in a partner's bucket on MinIO. */
export async function bucketWorld(base) {
  const world = base ?? (await newWorld());
  const partner = await newWorld("minio");
  const source = {
    type: "s3",
    url: serverSettings.HARVESTER_MINIO_URL,
    bucket: partner.id,
    prefix: "outgoing/",
    access_key: USER,
    secret_key: PASSWORD,
    format: "csv",
  };
  return {
    ...pipelineOf(world, source),
    partner: partner.store,
    put: (name, content) => partner.store.put(`outgoing/${name}`, [Buffer.from(content)]),
  };
}

/**
 * A pipeline that reads one file from a web server. A plain server sends no ranges, length or validators. `site.before`
 * sees each request with the reply that it would get, and may change that reply or return one of its own. The header
 * in `site.ignores` has no effect.
 */
export async function urlWorld({ name = "a.csv", isPlain = false } = {}, base) {
  const site = { bytes: Buffer.alloc(0), validator: '""' };
  const { url, requests } = await apiServer((request, number, outgoing) => {
    const { bytes, validator } = site;
    const plain = { status: 200, headers: {}, start: 0, end: bytes.length };
    const planned = isPlain
      ? plain
      : rangeReply({ ...request.headers, [site.ignores]: undefined }, bytes.length, validator);
    const own = site.before?.(request, planned, outgoing);
    if (own) return own;
    const body = bytes.subarray(planned.start, planned.end);
    outgoing.writeHead(planned.status, planned.headers);
    if (planned.cutAt === undefined) outgoing.end(body);
    else outgoing.write(body.subarray(0, planned.cutAt), () => planned.hangs || outgoing.socket.end());
  });
  const source = { type: "url", url: `${url}/${name}`, format: "csv", retry: { delay: "1ms" } };
  return {
    ...pipelineOf(base ?? (await newWorld()), source),
    site,
    requests,
    url: source.url,
    put(content, validator = `"${createHash("md5").update(content).digest("hex")}"`) {
      Object.assign(site, { bytes: Buffer.from(content), validator });
    },
  };
}
