import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { apiServer, reply } from "../support/api.js";
import { openConsole } from "../support/browser.js";
import { topicWorld } from "../support/kafka.js";
import { FILE_SOURCE, serviceWorld, TOKEN } from "../support/service.js";
import { csvOf, scratchFile, serverSettings, withServers } from "../support/world.js";

const MARKUP = "<img src=x onerror=alert(1)>";

async function consoleWorld(kind = "folder", env = {}, options = {}) {
  const world = await serviceWorld(kind, env);
  const browser = await openConsole(world.url, options);
  const config = async () => JSON.parse(await browser.field("Config as JSON").inputValue());
  const ends = (state) => browser.page.locator(".page-head").getByText(state, { exact: true }).waitFor();
  const receipt = () => browser.page.locator(".figures dd").allTextContents();
  return { ...world, ...browser, config, ends, receipt };
}

withServers(["chromium"], "the console", () => {
  test("goes from the token and a dropped CSV to a finished run with two fields", async () => {
    const {
      page,
      role,
      field,
      press,
      follow,
      see,
      drop,
      rowsOf,
      eventually,
      download,
      inspect,
      config,
      ends,
      receipt,
    } = await consoleWorld("folder", {}, { token: "" });
    await page.goto("/");
    await field("API token").fill("wrong");
    await press("Sign in");
    await see("That is not this server's token");
    await inspect("sign-in");
    await field("API token").fill(TOKEN);
    await page.keyboard.press("Enter");
    await see("No pipelines yet");
    await inspect("pipelines-empty");

    await follow("New pipeline");
    await inspect("new-pipeline-empty");
    const csv = readFileSync("config/examples/data/readings.csv");
    await drop({ "readings.csv": csv });
    await eventually(() => rowsOf("Sample records")).toHaveLength(20);
    expect(await role("columnheader", /^kwh/).textContent()).toBe("kwh number");
    await field("Schedule").fill("30 2 * * *");
    await inspect("new-pipeline");
    await press("None");
    await see("Tick at least one field.");
    await role("checkbox", "meter").focus();
    await page.keyboard.press("Space");
    await role("checkbox", "kwh").check();
    expect(await config()).toEqual({
      id: "readings",
      source: FILE_SOURCE,
      schedule: { cron: "30 2 * * *" },
      fields: ["meter", "kwh"],
    });
    const shown = await rowsOf("Sample records");

    await press("Save and run");
    await ends("completed");
    expect(await receipt()).toEqual(["24", "24", "0", "0"]);
    await inspect("run");
    await page.reload();
    const saved = await download("readings.csv.json");
    const lines = String(saved.bytes).match(/\{.*\}/g);
    expect([saved.name, lines.length]).toEqual(["readings.csv.json", 24]);
    expect(lines.slice(0, 20)).toEqual(shown.map(([meter, kwh]) => `{"meter":"${meter}","kwh":${kwh}}`));

    await follow("readings");
    await role("table", "Runs").waitFor();
    await drop({ "more.csv": String(csv).split("\n").slice(0, 11).join("\n") });
    await eventually(receipt).toEqual(["10", "10", "0", "0"]);
    await follow("readings");
    await role("img", "34 records in the last 2 commits").waitFor();
    await inspect("pipeline");
    await follow("Files");
    await eventually(() => rowsOf("Files")).toHaveLength(2);
    await inspect("pipeline-files");
    await follow("Pipelines", role("navigation", "Sections"));
    await eventually(async () => (await rowsOf("Pipelines"))[0]?.slice(0, 7)).toEqual([
      "readings",
      "completed",
      "Files",
      "just now",
      expect.stringMatching(/^(in|within) /),
      "34",
      "0",
    ]);
    await inspect("pipelines");
    await press("Sign out");
    await field("API token").waitFor();
  });

  test("sets up an API from its URL, with guessed pages, a tree of fields and exact digits", async () => {
    const record = (n) =>
      `{"id":1234567890123456789${n},"2020":1.10,"site":{"city":"Oslo","zip":"0150"},"tags":[{"name":"a","weight":${n}}]}`;
    const api = await apiServer(({ query: { page = 1 }, headers }) =>
      headers.authorization === "Bearer opens-it"
        ? reply(200, `{"page":${page},"total":4,"items":[${page < 3 ? [record(2 * page), record(2 * page + 1)] : ""}]}`)
        : reply(401),
    );
    const world = await consoleWorld("folder", { HARVESTER_ALLOW_HOSTS: "127.0.0.1" });
    const { page, role, field, press, follow, see, rowsOf, eventually, inspect, config, ends, receipt, ok } = world;
    await page.goto("/new-pipeline");
    await role("radio", "HTTP API").check();
    await field("Name").fill("sites");
    await field("URL").fill(`${api.url}/sites?page=1`);
    await press("Fetch a sample");
    await see(/401/, role("alert"));
    await field("Credentials").selectOption("Bearer token");
    await field("Token").fill("opens-it");
    await press("Fetch a sample");
    await eventually(async () => (await rowsOf("Sample records"))[0]?.slice(0, 2)).toEqual([
      "12345678901234567892",
      "1.10",
    ]);
    expect((await config()).source).toMatchObject({
      url: `${api.url}/sites`,
      records_path: "items",
      pagination: { type: "page", total_path: "total" },
    });

    const calls = api.requests.length;
    await role("checkbox", "site.zip").uncheck();
    await role("checkbox", "tags[].weight").uncheck();
    expect((await config()).fields).toEqual(["id", "2020", "site.city", "tags[].name"]);
    expect((await rowsOf("Sample records"))[0].slice(2)).toEqual(['{"city": "Oslo"}', '[{"name": "a"}]']);
    await field("Each run").selectOption("Keeps polling");
    await field("End date").fill("2099-01-31");
    expect((await config()).source).toMatchObject({ mode: "polling", end_date: "2099-01-31" });
    await inspect("new-api");
    await field("Each run").selectOption("Reads once");
    expect([(await config()).source.end_date, api.requests.length]).toEqual([undefined, calls]);

    await press("Save and run");
    await ends("completed");
    expect(await receipt()).toEqual(["4", "4", "0", "0"]);
    const [{ name }] = (await ok("GET /v1/pipelines/sites/files")).items;
    expect(await ok(`GET /v1/pipelines/sites/files/${name}`)).toContain(
      '{"id":12345678901234567895,"2020":1.10,"site":{"city":"Oslo"},"tags":[{"name":"a"}]}',
    );

    // The token is never shown again, and still works.
    await follow("sites");
    await follow("Edit");
    expect(await field("Token").inputValue()).toBe("[hidden]");
    await press("Fetch a sample");
    await eventually(() => rowsOf("Sample records")).toHaveLength(2);
  });

  test("shows a config's faults at their fields and lines, keeps what is typed in the JSON, and replaces no pipeline", async () => {
    const { page, role, field, press, see, eventually, inspect, ok, id, at } = await consoleWorld();
    const stored = await ok(`PUT ${at}`, { source: FILE_SOURCE });
    await page.goto("/new-pipeline");
    const json = field("Config as JSON");
    await json.fill(
      '{\n  // mine\n  "id": "a",\n  "source": { "type": "api", "url": "http://127.0.0.1:1/" },\n  "max_rejects": 3,\n  "feilds": []\n}',
    );
    await see(/"fields"/);
    await press("Line 6");
    expect(await json.evaluate((area) => area.value.slice(area.selectionStart, area.selectionEnd))).toBe(
      '  "feilds": []',
    );
    await json.fill((await json.inputValue()).replace(',\n  "feilds": []', ""));
    await field("Schedule").fill("every day");
    await eventually(() => field("Schedule").getAttribute("aria-invalid")).toBe("true");
    await inspect("new-pipeline-faults");
    await field("Schedule").fill("");
    await see(/HARVESTER_ALLOW_HOSTS/, page.locator(".field"));
    expect(await json.inputValue()).toMatch(/\/\/ mine[^]*"max_rejects": 3\s*}/);
    await json.fill("{ oops");
    await see(/not valid JSON/);
    expect(await field("Name").isDisabled()).toBe(true);

    await json.fill(JSON.stringify({ id, source: { type: "external-api" } }));
    await press("Save");
    await see(/is taken by another pipeline/, page.locator(".field"));
    await role("alert").waitFor();
    expect(await ok(`GET ${at}`)).toEqual(stored);
  });

  test("finds a rejected row and retries it, and shows markup in cells and names as text", async () => {
    const {
      page,
      role,
      field,
      press,
      follow,
      see,
      drop,
      rowsOf,
      eventually,
      download,
      inspect,
      config,
      ends,
      receipt,
    } = await consoleWorld();
    await page.goto("/new-pipeline");
    const name = `${MARKUP} 50%#?.csv`;
    await drop({ [name]: `meter,<b>note</b>,kwh\nm1,${MARKUP},1.5\nm2,${MARKUP},£2.5\n` });
    await eventually(async () => (await rowsOf("Sample records"))[0]).toEqual(["m1", MARKUP, "1.5"]);
    await field("Config as JSON").fill(
      JSON.stringify({ id: "bills", source: { ...FILE_SOURCE, columns: { kwh: { type: "number" } } } }),
    );
    await see("Would be rejected");
    await press("Save and run");
    await ends("partial");
    await eventually(() => rowsOf("Rejected records")).toEqual([
      [name, "line 3", expect.stringContaining("£2.5"), `m2,${MARKUP},£2.5`],
    ]);
    expect(await page.locator("main :is(img, b)").count()).toBe(0);
    await inspect("run-rejects");
    expect(String((await download(`${name}.json`)).bytes)).toContain('"kwh":1.5');

    await follow("Edit the config");
    const changed = await config();
    changed.source.columns.kwh.strip = "£";
    await field("Config as JSON").fill(JSON.stringify(changed));
    await press("Save");
    await follow("Rejects");
    await role("table", "Rejected records").waitFor();
    await inspect("pipeline-rejects");
    await press("Retry the rejects");
    await ends("completed");
    expect(await receipt()).toEqual(["1", "1", "0", "0"]);
    await follow("bills");
    await follow("Rejects");
    await see("No open rejects");
  });

  test("shows drift, an unknown run, a server that is away, and which settings are missing", async () => {
    const { page, role, press, see, rowsOf, eventually, inspect, ok, at, id, run, stop } = await consoleWorld();
    await ok(`PUT ${at}`, { source: FILE_SOURCE });
    await ok(`PUT ${at}/uploads/a.csv`, csvOf(2));
    await ok(`PUT ${at}/uploads/b.csv`, "id,name,site\n3,c,Oslo\n");
    await ok(`PUT ${at}/uploads/c.csv`, "{}");
    await page.goto(`/runs/${(await run(id)).run_id}`);
    await see(/earlier files lacked: "site"/, role("region", "Drift"));
    await see(/c\.csv: it is JSON/, role("region", "Errors"));
    await inspect("run-drift");
    await page.goto(`/pipelines/${id}/uploads`);
    await press("Delete", role("row", /c\.csv/));
    await press("Delete", role("dialog"));
    await eventually(async () => (await rowsOf("Uploads")).map(([name]) => name)).toEqual(["a.csv", "b.csv"]);
    await inspect("pipeline-uploads");
    const views = {
      "/runs/none": "There is no run none",
      "/pipelines/a/b": "There is no such page",
      "/new-pipeline?source=kafka": "HARVESTER_KAFKA_BROKERS",
      "/new-workflow": "HARVESTER_TIKA_URL",
      "/search": "HARVESTER_ELASTICSEARCH_URL",
      "/documents": "HARVESTER_MONGO_URL",
    };
    for (const [address, text] of Object.entries(views)) await page.goto(address).then(() => see(text));
    await inspect("documents-off");

    await page.goto(`/pipelines/${id}/config`);
    await press("Delete");
    await press("Delete", role("dialog"));
    await see("Command line");
    await stop();
    await role("link", "Workflows").click();
    await see("Harvester does not answer");
    await inspect("server-away");
  });

  test("stores the files that are listed and no others, and samples the first of them", async () => {
    const { page, role, field, press, see, drop, rowsOf, eventually, config, ends, receipt, ok } = await consoleWorld(
      "folder",
      { HARVESTER_MAX_BODY: "2KB" },
    );
    const xmlOf = (tag, count) => `<list>${`<row><${tag}>1</${tag}></row>`.repeat(count)}</list>`;
    await page.goto("/new-pipeline");
    await field("Name").fill("not valid");
    await drop({ "a.xml": xmlOf("wrong", 200) });
    await eventually(async () => (await config()).source).toEqual({
      type: "file",
      format: "xml",
      records_path: "list.row",
    });
    await field("Name").fill("lists");
    await press("Upload and sample");
    await role("checkbox", "wrong").waitFor();
    await press("None");
    await role("checkbox", "wrong").check();
    expect(await field("Name").isEditable()).toBe(false);
    await drop({ "c.xml": xmlOf("right", 300) });
    await role("button", "Leave out c.xml").waitFor();
    await drop({ "b.xml": xmlOf("right", 5) });
    await press("Leave out a.xml");
    await press("Upload and sample");
    await role("checkbox", "right").check();
    await see("not in the sample");
    await role("checkbox", /^wrong/).click();
    await eventually(() => rowsOf("Sample records")).toHaveLength(20);
    await press("Save and run");
    await ends("completed");
    expect(await receipt()).toEqual(["305", "305", "0", "0"]);
    expect((await ok("GET /v1/pipelines/lists/uploads")).items.map(({ name }) => name)).toEqual(["b.xml", "c.xml"]);
  });

  test("keeps what is typed through a late guess, another kind of source and another view", async () => {
    let answer;
    const api = await apiServer(() => new Promise((resolve) => (answer ? resolve([]) : (answer = resolve))));
    const { page, role, field, press, follow, see, eventually, config } = await consoleWorld("folder", {
      HARVESTER_ALLOW_HOSTS: "127.0.0.1",
    });
    await page.goto("/new-pipeline?source=api");
    await field("Name").fill("kept");
    await field("URL").fill(`${api.url}/old`);
    await press("Fetch a sample");
    await eventually(() => api.requests).toHaveLength(1);
    await field("URL").fill(`${api.url}/new`);
    answer({ data: [{ id: 1 }], next_cursor: "c" });
    await see("The config has changed since this sample.");
    await role("radio", "Files").check();
    await role("radio", "HTTP API").check();
    await follow("Workflows");
    await page.goBack();
    expect(await config()).toEqual({ id: "kept", source: { type: "api", url: `${api.url}/new` } });
  });

  test("follows a run live, and cancels it", async () => {
    const api = await apiServer(async ({ query: { page } }) => {
      await new Promise((resolve) => setTimeout(resolve, 100));
      return Array.from({ length: 50 + (page % 7) * 20 }, (_, i) => ({ id: page * 1000 + i }));
    });
    const { page, role, press, see, inspect, ends, ok, at, id } = await consoleWorld("folder", {
      HARVESTER_ALLOW_HOSTS: "127.0.0.1",
    });
    await ok(`PUT ${at}`, { source: { type: "api", url: api.url, pagination: { type: "page" } } });
    await page.goto(`/pipelines/${id}`);
    await press("Run now");
    await see(/[1-9][\d,]* records · .*\d+ requests/, role("region", "Progress"));
    await role("img", /Throughput, at most [1-9]/).waitFor();
    await inspect("run-live");
    await press("Cancel the run");
    await ends("cancelled");
    await press("Run again");
    await ends("running");
  });
});

withServers(["chromium", "minio"], "the console", () => {
  test("sends a very large file straight to MinIO in parts, and after a break only those that are missing", async () => {
    const minio = serverSettings.HARVESTER_MINIO_URL;
    const { page, role, field, press, see, rowsOf, eventually, inspect, config, ends, receipt, requests, id } =
      await consoleWorld("minio", {}, { others: [minio] });
    const rows = 260_000;
    const file = scratchFile(
      "export.csv",
      `id,text\n${Array.from({ length: rows }, (_, i) => `${i},${"x".repeat(1000)}\n`).join("")}`,
    );
    const cdp = await page.context().newCDPSession(page);
    await cdp.send("Network.enable");
    await cdp.send("Network.setBlockedURLs", { urls: ["*partNumber=4*"] });
    await page.goto("/new-pipeline");
    await field("Name").fill(id);
    await page.locator("input[type=file]").setInputFiles(file);
    expect((await config()).source.type).toBe("very-large-file");
    await press("Upload and sample");
    await eventually(() => role("progressbar", "Upload of export.csv").evaluate((bar) => bar.value)).toBeGreaterThan(0);
    await see(/MinIO at .* does not answer/);
    await inspect("upload-broken");

    await cdp.send("Network.setBlockedURLs", { urls: [] });
    await press("Upload and sample");
    await eventually(() => rowsOf("Sample records")).toHaveLength(20);
    await press("Save and run");
    await ends("completed");
    expect(await receipt()).toEqual(["260,000", "260,000", "0", "0"]);
    const sent = requests
      .filter((line) => line.startsWith(`PUT ${minio}`))
      .map((line) => /partNumber=(\d)/.exec(line)[1]);
    expect(sent.filter((part) => part !== "4").sort()).toEqual(["1", "2", "3"]);
    expect(requests.filter((line) => line.includes("/uploads/"))).toEqual([]);
  });
});

withServers(["chromium", "kafka"], "the console", () => {
  test("samples a topic, and shows that its metadata is kept beside the chosen fields", async () => {
    const { topic, produce, env } = await topicWorld();
    await produce(['{"meter":"m1","kwh":1.50}', '{"meter":"m2","kwh":2}']);
    const settings = { HARVESTER_KAFKA_BROKERS: env.HARVESTER_KAFKA_BROKERS, HARVESTER_ALLOW_TOPICS: topic };
    const { page, role, field, press, rowsOf, eventually, inspect, ends, receipt } = await consoleWorld(
      "folder",
      settings,
    );
    await page.goto("/new-pipeline?source=kafka");
    await field("Name").fill("live");
    await field("Topic").fill(topic);
    await press("Fetch a sample");
    await role("checkbox", "meter").uncheck();
    await eventually(async () => (await rowsOf("Sample records"))[0]).toEqual([
      "1.50",
      expect.stringContaining('"offset": 0'),
    ]);
    await field("Each run").selectOption("Ends when caught up");
    await inspect("new-kafka");
    await press("Save and run");
    await ends("completed");
    expect(await receipt()).toEqual(["2", "2", "0", "0"]);
  });
});
