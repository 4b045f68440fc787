import { expect, test } from "vitest";
import { apiServer } from "../support/api.js";
import { FILE_SOURCE, serviceWorld, TOKEN } from "../support/service.js";

// What the server does for the console, as far as no browser is needed to see it.

test("the console's page is under a strict policy, and only at its own addresses", async () => {
  const { call } = await serviceWorld("folder");
  const { text, headers } = await call("GET /runs/any", undefined, { token: "" });
  expect(headers.get("content-security-policy")).toMatch(
    /^default-src 'none'; script-src 'self';.* connect-src 'self';/,
  );
  expect(headers.get("content-security-policy")).not.toMatch(/unsafe|\*|data:/);
  expect((await call(`GET ${/src="(.*?)"/.exec(text)[1]}`)).headers.get("content-type")).toMatch(/javascript/);
  for (const request of ["GET /v1/runs", "POST /runs/any", "GET /assets/none.js", "GET /favicon.ico"])
    expect([request, (await call(request)).json.code]).toEqual([request, "ROUTE_UNKNOWN"]);
});

test("a form's config is tried on its file, and nothing is stored", async () => {
  const { url, ok } = await serviceWorld("folder", { HARVESTER_MAX_BODY: "1KB" });
  async function send(route, parts) {
    const body = new FormData();
    for (const [name, value] of Object.entries(parts)) body.set(name, value);
    return (
      await fetch(`${url}/v1/${route}`, { method: "POST", body, headers: { authorization: `Bearer ${TOKEN}` } })
    ).text();
  }
  const file = new File(['{"rows":[{"n":1.10},{"n":2}]}'], "größe.json");
  const draft = JSON.parse(await send("draft", { config: JSON.stringify({ id: "a", source: FILE_SOURCE }), file }));
  expect(draft).toMatchObject({
    source: { type: "file", format: "json", records_path: "rows" },
    notices: [{ code: "RECORDS_PATH_GUESSED", source: "größe.json" }],
  });
  const config = new File([JSON.stringify({ id: "a", source: draft.source })], "config.json");
  expect(await send("preview", { config, file })).toContain('"records":[{"n":1.10},{"n":2}]');
  expect(await send("preview", { config })).toContain("needs the parts config and file");
  expect(await send("preview", { config, file: new File([Buffer.alloc(2e6)], "a") })).toContain("HARVESTER_MAX_BODY");
  expect((await ok("GET /v1/pipelines")).items).toEqual([]);
});

test("a draft is held to a tenant's rules, and shows no credential", async () => {
  const api = await apiServer(() => ({ data: [{ id: 1 }], next_cursor: "c" }));
  const config = { id: "a", source: { type: "api", url: api.url, auth: { type: "bearer", token: "opens-it" } } };
  const closed = await serviceWorld("folder");
  const byName = { id: "a", source: { type: "api", url: api.url.replace("127.0.0.1", "localhost") } };
  for (const refused of [config, byName])
    expect((await closed.call("POST /v1/draft", refused)).text).toContain("HARVESTER_ALLOW_HOSTS");
  expect(api.requests).toEqual([]);
  const open = await serviceWorld("folder", { HARVESTER_ALLOW_HOSTS: "127.0.0.1" });
  expect((await open.ok("POST /v1/draft", config)).source).toEqual({
    ...config.source,
    auth: { type: "bearer", token: "[hidden]" },
    records_path: "data",
    pagination: { type: "cursor", cursor_path: "next_cursor", cursor_param: "cursor" },
  });
});
