import { expect, test } from "vitest";
import { FILE_SOURCE, listen, startServer } from "../support/service.js";
import { tokenIssuer } from "../support/tokens.js";
import { csvOf, newWorld, onBothStores, withServers } from "../support/world.js";

const [READ, UPLOAD, WRITE] = ["harvester:read", "harvester:upload", "harvester:write"];
const ALL = [READ, UPLOAD, WRITE];

/** Every route that a token with only `harvester:upload` passes. A new one must be added here by intent. */
const OPEN_TO_UPLOADERS = [
  "GET /v1/sign-on",
  "GET /v1/session",
  "PUT /v1/pipelines/{id}/uploads/{name}",
  "POST /v1/pipelines/{id}/documents/{name}",
  "POST /v1/pipelines/{id}/multipart-uploads",
  "POST /v1/pipelines/{id}/multipart-uploads/{upload_id}/resume",
  "POST /v1/pipelines/{id}/multipart-uploads/{upload_id}/complete",
  "DELETE /v1/pipelines/{id}/multipart-uploads/{upload_id}",
  "POST /v1/pipelines/{id}/runs",
  "GET /v1/runs/{run_id}",
];
const GETS_FOR_WRITERS = ["GET /v1/audit"];

async function signedOnWorld(kind) {
  const { env, callerWith } = await tokenIssuer();
  const world = await newWorld(kind, env);
  const [viewer, uploader, manager] = await Promise.all(ALL.map((scope) => callerWith({ scope })));
  const at = `/v1/pipelines/${world.id}`;
  return { ...world, ...(await startServer(world.env)), callerWith, viewer, uploader, manager, at };
}

test("a token with both scopes and roles may do only what both allow", async () => {
  const { call, url, callerWith } = await signedOnWorld();
  for (const [claims, rights] of [
    [{ scope: WRITE, roles: [READ] }, [READ]],
    [{ scp: `${READ} ${WRITE}`, roles: ["auditor", READ] }, [READ]],
    [{ scp: [WRITE], roles: READ }, [READ]],
    [{ scope: READ, roles: [WRITE] }, [READ]],
    [{ scope: WRITE, roles: [WRITE] }, ALL],
    [{ scope: WRITE }, ALL],
    [{ scope: "openid profile", roles: [WRITE] }, ALL],
    [{ scope: WRITE, roles: ["auditor"] }, []],
    [{ scope: WRITE, roles: [] }, []],
    [{ scope: UPLOAD }, [UPLOAD]],
    [{ scope: "openid", roles: [UPLOAD] }, [UPLOAD]],
    [{ scope: WRITE, roles: [UPLOAD] }, [UPLOAD]],
    [{ scope: UPLOAD, roles: [WRITE] }, [UPLOAD]],
    [{ scope: UPLOAD, roles: [READ] }, []],
    [{ scope: `${READ} ${UPLOAD}` }, [READ, UPLOAD]],
  ]) {
    const { token } = await callerWith(claims);
    const isAllowed = async (request, body) => (await call(request, body, { token })).status !== 403;
    expect({
      claims,
      shownToConsole: (await call("GET /v1/session", undefined, { token })).json.scopes ?? [],
      writes: await isAllowed("PUT /v1/pipelines/a", { source: FILE_SOURCE }),
      uploads: await isAllowed("PUT /v1/pipelines/none/uploads/a.csv", "a"),
      getsTickets: await isAllowed("GET /v1/download-link?path=/v1/pipelines/a/files/a.json"),
      listens: (await listen(url, ["/topic/runs"], token)).errors.length === 0,
    }).toEqual({
      claims,
      shownToConsole: rights,
      writes: rights.includes(WRITE),
      uploads: rights.includes(UPLOAD),
      getsTickets: rights.includes(READ),
      listens: rights.includes(READ),
    });
  }
});

test("each route is open to exactly the scopes that it is meant for, and says so in OpenAPI", async () => {
  const { call, openapi, viewer, uploader, manager } = await signedOnWorld();
  const routes = Object.entries(openapi.paths).flatMap(([path, item]) =>
    Object.entries(item).map(([method, { description }]) => [`${method.toUpperCase()} ${path}`, description]),
  );
  expect(routes.map(([route]) => route)).toEqual(expect.arrayContaining([...OPEN_TO_UPLOADERS, ...GETS_FOR_WRITERS]));
  for (const [route, description] of [...routes, ["GET /metrics", ""]]) {
    const passes = async (caller) => (await call(route.replace(/\{\w+\}/g, "x"), undefined, caller)).status !== 403;
    const isForUploaders = OPEN_TO_UPLOADERS.includes(route);
    expect({
      route,
      viewer: await passes(viewer),
      uploader: await passes(uploader),
      manager: await passes(manager),
      isDocumented: /Needs the scope.*harvester:upload/.test(description),
    }).toEqual({
      route,
      viewer: route.startsWith("GET") && !GETS_FOR_WRITERS.includes(route),
      uploader: isForUploaders,
      manager: true,
      isDocumented: isForUploaders && route !== "GET /v1/sign-on",
    });
  }
});

onBothStores("a token that may only upload", (kind) => {
  test("adds a file once, runs it, and learns how that ended, but no name or text", async () => {
    const { call, ok, finished, contents, id, at, uploader, manager } = await signedOnWorld(kind);
    await ok(`PUT ${at}`, { source: FILE_SOURCE }, manager);
    await ok(`PUT ${at}/uploads/secret.csv`, "%PDF-1.4 secret", manager);
    const put = async (text) => (await call(`PUT ${at}/uploads/a.csv`, text, uploader)).status;
    const statuses = await Promise.all([1, 2, 3, 4].map((rows) => put(csvOf(rows))));
    expect(statuses.toSorted()).toEqual([201, 403, 403, 403]);
    const rows = statuses.indexOf(201) + 1;
    expect((await contents(`upload/${id}/`))["a.csv"]).toBe(csvOf(rows));

    const { run_id } = await ok(`POST ${at}/runs`, undefined, uploader);
    const [outcome, whole] = [await finished(run_id, uploader), await finished(run_id, manager)];
    expect(outcome).toMatchObject({ state: "partial", counts: { written: rows }, files: [] });
    expect(outcome.errors.map(({ code }) => code)).toEqual([whole.errors[0].code]);
    expect([whole, outcome].map((run) => /secret|a\.csv/.test(JSON.stringify(run)))).toEqual([true, false]);

    // The upload is gone, and a new one would replace what was harvested from it.
    await ok(`DELETE ${at}/uploads/a.csv`, undefined, manager);
    expect(await put(csvOf(9))).toBe(403);
    const pause = await ok(`POST ${at}/pause`, undefined, manager);
    expect((await call(`GET /v1/runs/${pause.run_id}`, undefined, uploader)).status).toBe(403);
  });
});

test("a token that may only upload runs no pipeline that fetches its data", async () => {
  const { call, ok, at, uploader, manager } = await signedOnWorld();
  await ok(`PUT ${at}`, { source: { type: "api", url: "https://example.com/records" } }, manager);
  expect((await call(`POST ${at}/runs`, undefined, uploader)).status).toBe(403);
});

withServers(["minio"], "an upload in parts", () => {
  test("replaces no file for a token that may only upload, not even one that came meanwhile", async () => {
    const { call, ok, at, uploader, manager } = await signedOnWorld("minio");
    await ok(`PUT ${at}`, { source: { type: "very-large-file", format: "csv" } }, manager);
    const start = () => call(`POST ${at}/multipart-uploads`, { name: "a.csv", bytes: 4 }, uploader);
    const [first, second] = [(await start()).json, (await start()).json];
    for (const { parts } of [first, second]) await fetch(parts[0].url, { method: "PUT", body: "x\n1\n" });
    await ok(`POST ${at}/multipart-uploads/${first.upload_id}/complete`, undefined, uploader);
    const late = await call(`POST ${at}/multipart-uploads/${second.upload_id}/complete`, undefined, uploader);
    expect([late.status, (await start()).status]).toEqual([403, 403]);
  });
});
