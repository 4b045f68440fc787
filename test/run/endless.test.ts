import { Readable } from "node:stream";
import { expect, test } from "vitest";
import { RecentMessages } from "../../src/run/recent-messages.js";
import { runSession } from "../../src/run/session.js";
import { apiWorld, reply } from "../support/api.js";
import { start, until } from "../support/cli.js";
import { sftpWorld } from "../support/sftp.js";
import { codes, csvOf, newWorld, withServers } from "../support/world.js";

const POLLS = 30;
const COMMENTS_A_POLL = 800;

test("an endless run logs every notice, and its receipt lists the first and the latest", async () => {
  // The comments of a CSV reply are quoted in notices, twenty in each.
  const comments = (poll) => Array.from({ length: COMMENTS_A_POLL }, (_, i) => `# remark ${poll}.${i}\n`).join("");
  const world = await apiWorld((_, poll) => reply(200, comments(poll) + csvOf(2), { "content-type": "text/csv" }));
  const end_date = `2026-06-01T00:${POLLS}:00Z`;
  const told = [];
  const receipt = await world.run(
    { mode: "polling", end_date, csv: { comment: "#" } },
    {},
    { onNotice: (notice) => told.push(notice) },
  );

  const logged = (await world.log()).flatMap(({ notices = [] }) => notices);
  expect(logged).toHaveLength((POLLS * COMMENTS_A_POLL) / 20);
  expect(told).toEqual(logged);
  expect(receipt.totals.notices).toBe(logged.length);
  expect(receipt.notices).toEqual([...logged.slice(0, 500), ...logged.slice(-500)]);
});

test("notices that belong to no file are committed as the run goes, and none is dropped", async () => {
  const world = await newWorld();
  const receipt = await runSession(world.id, { settings: world.settings }, async ({ notify, batch }) => {
    for (let n = 1; n <= 2500; n++) {
      notify({ code: "SOME", message: `notice ${n}` });
      notify({ code: "SAME", message: "at every poll" });
      await batch.commit();
    }
  });
  expect(receipt.totals.notices).toBe(2501);
  expect(receipt.notices.at(-1).message).toBe("notice 2500");
  expect((await world.log()).flatMap(({ notices = [] }) => notices)).toHaveLength(2000);
});

test("a message is news again once a thousand others have come since its last repeat", () => {
  const recent = new RecentMessages();
  recent.add("first");
  for (let n = 1; n < 1000; n++) recent.add(`other ${n}`);
  expect(recent.add("first")).toBe(false);
  for (let n = 1000; n < 2000; n++) recent.add(`other ${n}`);
  expect(recent.add("first")).toBe(true);
});

test("the command prints an endless run's notices as they come, and once", async () => {
  const world = await apiWorld(() => reply(200, `# a remark\n${csvOf(2)}`, { "content-type": "text/csv" }));
  const { child, done } = start(["run", world.configFile({ mode: "polling" })], world.env);
  let printed = "";
  child.stderr.on("data", (chunk) => (printed += chunk));
  await until(() => printed.includes("a remark"));
  child.kill("SIGTERM");
  expect((await done).stderr.match(/a remark/g)).toHaveLength(1);
});

test("looking for leftovers costs no request when every staged file was committed", async () => {
  const world = await newWorld();
  const listed = [];
  const store = Object.assign(Object.create(world.store), {
    list: (prefix, markers) => (listed.push(prefix), world.store.list(prefix, markers)),
  });
  const sweeps = [];
  await runSession(world.id, { settings: world.settings, store }, async ({ writer, stage }) => {
    for (const leavesFile of [false, true, false]) {
      if (leavesFile) await stage(Readable.from([Buffer.from("left over")]));
      listed.length = 0;
      await writer.discardLeftovers();
      sweeps.push(listed.length);
    }
  });
  expect(sweeps).toEqual([0, 1, 0]);
});

withServers(["sftp"], "a polled SFTP folder", () => {
  test("leaves nothing in staging/ of files that failed, or that gave the same records again", async () => {
    const world = await sftpWorld();
    const stop = new AbortController();
    const leftovers = async () => (await world.store.list("staging/")).filter(({ key }) => !key.includes("lease"));
    const commits = async () => (await world.log()).filter(({ type }) => type === "commit").length;
    const running = world.run({ mode: "polling", interval: "100ms" }, { signal: stop.signal }, { max_rejects: 0 });
    try {
      const deliveries = [
        ["a.csv", csvOf(5)],
        ["a.csv", csvOf(5).replaceAll("\n", "\r\n")],
        ["b.csv", `${csvOf(50)}1,2,3\n`],
      ];
      for (const [i, [name, content]] of deliveries.entries()) {
        world.put(name, content);
        await until(async () => (await commits()) > i);
        await until(async () => (await leftovers()).length === 0, `staging/ to be empty after ${name}`);
      }
    } finally {
      stop.abort();
    }
    const receipt = await running;
    expect(receipt.counts.written).toBe(5);
    expect(codes(receipt.errors)).toEqual(["TOO_MANY_REJECTS"]);
  });
});
