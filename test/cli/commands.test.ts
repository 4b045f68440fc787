import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { parse as parseJsonc } from "jsonc-parser";
import { expect, test } from "vitest";
import { progressLine } from "../../src/cli/progress-bar.js";
import { StoreError } from "../../src/lib/problem.js";
import { harvester, MAIN, SLOW_STORE } from "../support/cli.js";
import { gatedStore, tcpProxy } from "../support/faults.js";
import { csvOf, newWorld, scratchFile, scratchFolder, serverSettings, withServers } from "../support/world.js";

test.each([
  "workflow test",
  "expression put",
  "tag list",
  "replay",
  "run",
  "preview",
  "init",
  "validate",
  "cat",
  "status",
  "verify",
  "rejects",
  "serve",
  "worker",
  "token",
  "doctor",
])("%s --help has examples", async (command) => {
  expect(await harvester([...command.split(" "), "--help"])).toMatchObject({
    status: 0,
    stdout: expect.stringContaining(`Examples:\n  harvester ${command}`),
  });
});

test("bad usage exits with 2 and stores nothing", async () => {
  const { configFile } = await newWorld();
  const cwd = scratchFolder();
  const cases = [
    ["rnu"],
    ["run"],
    ["run", "absent.json"],
    ["run", configFile(), "absent.csv"],
    ["cat", "../x"],
    ["preview", configFile(), "--limit", "x"],
  ];
  for (const args of cases)
    expect(await harvester(args, {}, { cwd }), args.join(" ")).toMatchObject({ status: 2, stdout: "" });
  expect(readdirSync(cwd)).toEqual([]);
});

test("run logs JSON when it has no terminal", async () => {
  const world = await newWorld();
  const { stderr } = await harvester(
    ["run", world.configFile({ fields: ["id", "nmae"] }), scratchFile("a.csv", csvOf(2))],
    world.env,
  );
  expect(
    stderr
      .trimEnd()
      .split("\n")
      .map((line) => JSON.parse(line)),
  ).toMatchObject([
    { level: "warn", code: "FIELD_NOT_FOUND", msg: 'a.csv: No record has the field "nmae". Did you mean "name"?' },
    { level: "info", msg: "run.finished", state: "completed" },
  ]);
});

test.skipIf(process.platform !== "linux")("run draws a bar on a terminal", async () => {
  const world = await newWorld();
  await world.upload("a.csv", csvOf(150_000));
  const env = {
    ...process.env,
    ...world.env,
    NODE_OPTIONS: SLOW_STORE.nodeFlags.join(" "),
    NODE: process.execPath,
    MAIN,
    CONFIG: world.configFile(),
  };
  const screen = execFileSync("script", ["-qec", '"$NODE" "$MAIN" run "$CONFIG"', "/dev/null"], {
    env,
    encoding: "utf8",
    stdio: "pipe",
  });
  expect(screen).toMatch(/░ \d+% {2}[\d.]+ \w+\/s {2}\d+s left/);
  expect(screen).not.toContain('"level"');
});

test("the bar gives rate and time left, and a name cannot steer the terminal", () => {
  const progress = { source: "a\x1b[2J.csv", records: 1200, bytes_done: 25e6, bytes_total: 100e6 };
  expect(progressLine(progress, 25_000, 120)).toBe(
    "█████░░░░░░░░░░░░░░░ 25%  1.0 MB/s  1m 15s left  1,200 records  a\\x1b[2J.csv",
  );
});

test("preview prints records and notices apart, and stores nothing", async () => {
  const { configFile } = await newWorld();
  const cwd = scratchFolder();
  const file = scratchFile("a.csv", `Report\n${csvOf(30)}1,2,3\n`);
  const lines = async (...flags) =>
    (await harvester(["preview", configFile(), file, ...flags], {}, { cwd })).stdout.split("\n").length - 1;
  expect([await lines(), await lines("--limit", "3"), await lines("--limit", "0")]).toEqual([20, 3, 30]);
  const { status, stderr } = await harvester(["preview", configFile(), file], {}, { cwd });
  expect([status, stderr]).toEqual([3, expect.stringMatching(/line 1: "Report"[^]*rejected a.csv line 33/)]);
  expect(readdirSync(cwd)).toEqual([]);
});

test("preview without a file reads the uploads", async () => {
  const world = await newWorld();
  await world.upload("a.csv", csvOf(1));
  expect(await harvester(["preview", world.configFile()], world.env)).toMatchObject({
    status: 0,
    stdout: '{"id":1,"name":"r1"}\n',
  });
});

test("validate checks every file, as an editor on Windows may have saved it", async () => {
  const { config } = await newWorld();
  const good = scratchFile("good.json", Buffer.from(`\ufeff${JSON.stringify(config())}`, "utf16le"));
  const { status, stdout, stderr } = await harvester(["validate", scratchFile("bad.json", "{}"), good]);
  expect([status, stdout, stderr]).toEqual([
    2,
    `${good} is valid\n`,
    expect.stringMatching(/id is missing[^]*source is missing/),
  ]);
});

test("status gives the commit from which cat goes on", async () => {
  const world = await newWorld();
  await world.upload("b.csv", csvOf(2));
  await world.run();
  const status = JSON.parse((await harvester(["status", world.id, "--json"], world.env)).stdout);
  expect(status).toMatchObject({ state: "completed", files: 1, records: 2, last_commit: 2 });
  await world.upload("a.csv", csvOf(1, "new"));
  await world.run();

  expect((await harvester(["cat", world.id, "--after", "2"], world.env)).stdout).toBe('{"id":1,"name":"new1"}\n');
  expect((await harvester(["status"], world.env)).stdout).toMatch(new RegExp(`${world.id} +completed +2 +3 `));
  expect(await harvester(["cat", "other"], world.env)).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("PIPELINE_UNKNOWN"),
  });
});

test("cat does not pass off an unpublished commit as complete", async () => {
  const world = await newWorld();
  await world.upload("a.csv", csvOf(2));
  const store = gatedStore(world.settings, async (step) => {
    if (step.startsWith("before promote")) throw new StoreError("STORE_FAILED", "disk gone", "");
  });
  await world.run({}, { store });
  expect(await harvester(["cat", world.id], world.env)).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("COMMIT_UNPUBLISHED"),
  });
  expect((await harvester(["status"], world.env)).stdout).toContain("interrupted");
});

test("verify finds changed, missing and foreign files", async () => {
  const world = await newWorld();
  for (const name of ["a.csv", "b.csv"]) await world.upload(name, csvOf(1));
  await world.run();
  expect((await harvester(["verify", world.id], world.env)).status).toBe(0);

  const at = `harvest/${world.id}/`;
  await world.store.put(`${at}a.csv.json`, [Buffer.from((await world.harvest())["a.csv.json"].replace("1", "2"))]);
  await world.store.remove(`${at}b.csv.json`);
  await world.store.put(`${at}c.json`, []);
  const { status, stderr } = await harvester(["verify", world.id], world.env);
  expect([status, stderr]).toEqual([
    1,
    expect.stringMatching(/a.csv.json does not have the SHA-256[^]*b.csv.json is missing[^]*c.json is not in the log/),
  ]);
});

test.each([
  [
    "Meter Readings.csv",
    "meter;kwh;day;note\n007;1,5;13.06.2026;\n",
    {
      id: "meter-readings",
      source: {
        format: "csv",
        columns: {
          meter: { type: "string" },
          kwh: { type: "number", strict: true },
          day: { type: "datetime" },
          note: {},
        },
      },
    },
  ],
  [
    "a.json",
    '{"meta":{"links":[{"a":1}]},"re.sult":{"rows":[{"t":[{},{},{}]},{}]}}',
    { source: { records_path: '"re.sult".rows' } },
  ],
  [
    "a.txt",
    "<feed><tag>a</tag><tag>b</tag><tag>c</tag><list><e id='1'/><e id='2'/></list></feed>",
    { source: { format: "xml", records_path: "feed.list.e" } },
  ],
  ["scan.csv", "%PDF-1.7\n", { source: { format: "other" } }],
])("init drafts a config for %s", async (name, content, config) => {
  expect(parseJsonc((await harvester(["init", scratchFile(name, content)])).stdout)).toMatchObject(config);
});

withServers(["minio", "rabbitmq"], "doctor", () => {
  test("passes working servers", async () => {
    const { env } = await newWorld("minio", { HARVESTER_RABBITMQ_URL: serverSettings.HARVESTER_RABBITMQ_URL });
    expect(await harvester(["doctor"], env)).toMatchObject({
      status: 0,
      stdout: expect.stringMatching(/^ok +store.*\nok +rabbitmq/),
    });
  });

  test("names the setting for wrong credentials, without showing them", async () => {
    const broker = Object.assign(new URL(serverSettings.HARVESTER_RABBITMQ_URL), { password: "wrong-s3cret" }).href;
    const { env } = await newWorld("minio");
    const { status, stdout } = await harvester(["doctor"], {
      ...env,
      HARVESTER_MINIO_SECRET_KEY: "wrong-s3cret",
      HARVESTER_RABBITMQ_URL: broker,
    });
    expect([status, stdout]).toEqual([
      1,
      expect.stringMatching(/HARVESTER_MINIO_SECRET_KEY[^]*password .* HARVESTER_RABBITMQ_URL/),
    ]);
    expect(stdout).not.toContain("s3cret");
  });

  test("names the setting for a server that is down", async () => {
    const { env } = await newWorld("minio");
    const down = async (url) => Object.assign(await tcpProxy(url), { down: true }).url;
    const urls = {
      HARVESTER_MINIO_URL: await down(env.HARVESTER_MINIO_URL),
      HARVESTER_RABBITMQ_URL: await down(serverSettings.HARVESTER_RABBITMQ_URL),
    };
    const { stdout } = await harvester(["doctor"], { ...env, ...urls });
    expect(stdout).toMatch(/HARVESTER_MINIO_URL names its S3 port[^]*HARVESTER_RABBITMQ_URL names its AMQP port/);
  });
});
