import { appendFileSync } from "node:fs";
import { expect, test } from "vitest";
import { apiServer, reply } from "../support/api.js";
import { topicWorld } from "../support/kafka.js";
import { FILE_SOURCE } from "../support/service.js";
import { scratchFile, serverSettings, withServers } from "../support/world.js";
import { consoleWorld } from "./world.js";

/** Rows of 1 KB, written a thousand at a time: as one string, the file would take thrice its size in memory. */
function wideCsv(name, thousands) {
  const file = scratchFile(name, "id,text\n");
  const text = "x".repeat(1000);
  for (let block = 0; block < thousands; block++)
    appendFileSync(file, Array.from({ length: 1000 }, (_, i) => `${block * 1000 + i},${text}\n`).join(""));
  return file;
}

withServers(["chromium"], "the console's editor", () => {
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
    expect(await page.getByText("The config has changed since this sample.").count()).toBe(0);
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
    await follow("Config");
    expect(JSON.parse(await field("Config").inputValue()).source.auth.token).toBe("[hidden]");
    await inspect("pipeline-config");
    await follow("Edit");
    expect(await field("Token").inputValue()).toBe("[hidden]");
    await press("Fetch a sample");
    await eventually(() => rowsOf("Sample records")).toHaveLength(2);
    await inspect("edit-api");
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
});

withServers(["chromium", "minio"], "the console's editor", () => {
  test("sends a very large file straight to MinIO in parts, and after a break only those that are missing", async () => {
    const minio = serverSettings.HARVESTER_MINIO_URL;
    const { page, role, field, press, see, rowsOf, eventually, inspect, config, ends, receipt, requests, id } =
      await consoleWorld("minio", {}, { others: [minio] });
    const file = wideCsv("export.csv", 260);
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

withServers(["chromium", "kafka"], "the console's editor", () => {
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
