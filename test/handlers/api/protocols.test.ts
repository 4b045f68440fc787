import { expect, test } from "vitest";
import { draftApiConfig } from "../../../src/inspect/draft-api.js";
import { draftConfig } from "../../../src/inspect/draft-config.js";
import { draftHttpConfig } from "../../../src/inspect/draft-url.js";
import { apiWorld, idsOf, reply, rows } from "../../support/api.js";
import { inputOf } from "../../support/read.js";

const SIZE = 4;
const xml = (body) => reply(200, `<?xml version="1.0"?>${body}`, { "content-type": "application/xml" });
const elements = (name, page, field = "id") =>
  page.map(({ id }) => `<${name}><${field}>${id}</${field}></${name}>`).join("");

/** `next` is undefined on the last page. */
function pageOf(all, from = 0) {
  const end = Number(from) + SIZE;
  return { page: all.slice(Number(from), end), next: end < all.length ? end : undefined };
}

function postgRest(isCounted) {
  return (all, { query: { offset = 0 } }) => {
    const { page } = pageOf(all, offset);
    const range = page.length > 0 ? `${offset}-${Number(offset) + page.length - 1}` : "*";
    if (isCounted && offset > all.length) return reply(416, {}, { "content-range": `*/${all.length}` });
    const status = isCounted && page.length < all.length ? 206 : 200;
    return reply(status, page, { "content-range": `${range}/${isCounted ? all.length : "*"}` });
  };
}

function bucket(all, { query }) {
  const { page, next } = pageOf(all, query["continuation-token"]?.slice(1) ?? query.marker);
  const token = next && query["list-type"] ? `<NextContinuationToken>t${next}</NextContinuationToken>` : "";
  const facts = `<Name>b</Name><Prefix/><MaxKeys>4</MaxKeys><IsTruncated>${Boolean(next)}</IsTruncated>${token}`;
  return xml(`<ListBucketResult xmlns="urn:s3">${facts}${elements("Contents", page, "Key")}</ListBucketResult>`);
}

/** Each has the first request, and answers with a page of `all`. */
const APIS = {
  "an indexed envelope": [
    "",
    (all, { query: { page = 1 } }) => [
      { page: Number(page), pages: Math.ceil(all.length / SIZE), per_page: "4", total: all.length },
      all.length > 0 ? pageOf(all, (page - 1) * SIZE).page : null,
    ],
  ],
  "records and their count": ["", (all, { query: { page = 1 } }) => [pageOf(all, (page - 1) * SIZE).page, all.length]],
  "PostgREST with a count": ["", postgRest(true)],
  "PostgREST with none": ["", postgRest(false)],
  Socrata: [
    "?$where=id>0",
    (all, { query }) =>
      query.$offset && query.$order !== ":id"
        ? reply(400)
        : reply(200, pageOf(all, query.$offset).page, { "x-soda2-fields": '["id"]' }),
  ],
  OData: [
    "?$count=true&$filter=id gt 0",
    (all, { query }) => {
      const { page, next } = pageOf(all, query.$skiptoken);
      const link = next && `/items?$filter=id%20gt%200&$skiptoken=${next}`;
      return { "@odata.context": "c", "@odata.count": all.length, value: page, "@odata.nextLink": link };
    },
  ],
  "OData 2": [
    "",
    (all, { query }) => {
      const { page, next } = pageOf(all, query.$skiptoken);
      return { d: { __count: String(all.length), results: page, __next: next && `/items?$skiptoken=${next}` } };
    },
  ],
  "OAI-PMH": [
    "?verb=ListRecords&metadataPrefix=oai_dc",
    (all, { query: { resumptionToken, metadataPrefix } }) => {
      const { page, next = "" } = pageOf(all, resumptionToken);
      const token = `<resumptionToken completeListSize="${all.length}">${next}</resumptionToken>`;
      let content = `<ListRecords>${elements("record", page)}${token}</ListRecords>`;
      if (all.length === 0) content = '<error code="noRecordsMatch">Keine</error>';
      if (resumptionToken && metadataPrefix) content = '<error code="badArgument">Exclusive</error>';
      return xml(
        `<OAI-PMH xmlns="urn:oai"><responseDate>2026</responseDate><request verb="x">u</request>${content}</OAI-PMH>`,
      );
    },
  ],
  "an S3 listing": ["?list-type=2", bucket],
  "an S3 listing of version 1": ["", bucket],
  Atom: [
    "",
    (all, { query }) => {
      const { page, next } = pageOf(all, query.from);
      const links = `<link rel="self" href="/items"/>${next ? `<link rel="next" href="?from=${next}&amp;a=1"/>` : ""}`;
      return xml(`<feed xmlns="http://www.w3.org/2005/Atom"><title>t</title>${links}${elements("entry", page)}</feed>`);
    },
  ],
  "a GraphQL connection": [
    {
      body: {
        query: "query($c: String) { repo { issues(first: 4, after: $c) { nodes { id } } } }",
        variables: { o: 1 },
      },
    },
    (all, { body }) => {
      const { c, o } = JSON.parse(body).variables;
      const { page, next } = pageOf(o === 1 ? all : [], c?.slice(1));
      const pageInfo = { endCursor: `c${next ?? all.length}`, hasNextPage: Boolean(next) };
      return { data: { repo: { issues: { totalCount: all.length, nodes: page, pageInfo } } } };
    },
  ],
};

async function drafted(name, state) {
  const [first, answer] = APIS[name];
  const world = await apiWorld((request) => answer(state.all, request));
  const given = world.config(typeof first === "string" ? { url: `${world.url}/items${first}` } : first).source;
  const { settings, clock } = world;
  const context = { settings, clock, signal: new AbortController().signal, notify() {}, onWait() {} };
  const { config } = await (given.body ? draftApiConfig(given, context) : draftHttpConfig({ url: given.url }, context));
  return { world, given, source: config.source };
}

const idsIn = async (world) =>
  (await world.lines()).map((line) => JSON.parse(line)).map(({ id, Key }) => Number(id ?? Key));

test.each(Object.keys(APIS))("the draft for %s reads every page, and an empty result", async (name) => {
  const state = { all: rows(12) };
  const { world, source } = await drafted(name, state);
  expect(await world.run(source)).toMatchObject({ state: "completed", errors: [] });
  expect(await idsIn(world)).toEqual(idsOf(rows(12)));
  state.all = [];
  expect(await world.run(source)).toMatchObject({ state: "completed", errors: [], counts: { read: 0 } });
});

test.each(Object.keys(APIS).filter((name) => !/Socrata|with none/.test(name)))(
  "the first page of %s alone is partial",
  async (name) => {
    const { world, source } = await drafted(name, { all: rows(12) });
    const receipt = await world.run({ ...source, pagination: undefined });
    expect(receipt).toMatchObject({ state: "partial", errors: [{ code: "API_MORE_PAGES" }] });
  },
);

test.each(["OAI-PMH", "an S3 listing"])("a draft from the one page of %s reads those that come later", async (name) => {
  for (const all of [[], rows(1)]) {
    const state = { all };
    const { world, source } = await drafted(name, state);
    state.all = rows(9);
    expect(await world.run(source)).toMatchObject({ state: "completed", counts: { written: 9 } });
  }
});

test.each([{ "x-soda2-fields": "[]" }, { "content-range": "0-999/*" }])(
  "1,000 rows under %j are partial",
  async (headers) => {
    const world = await apiWorld(() => reply(200, rows(1000), headers));
    expect(await world.run()).toMatchObject({ state: "partial", errors: [{ code: "API_MORE_PAGES" }] });
    expect(await world.run({ query: { limit: 1000 } })).toMatchObject({ state: "completed" });
  },
);

test("OData's keys need no quotes", async () => {
  const { world, given } = await drafted("OData", { all: rows(12) });
  const pagination = { type: "next-url", next_path: "@odata.nextLink", total_path: "@odata.count" };
  const receipt = await world.run({ ...given, records_path: "value", pagination });
  expect(receipt).toMatchObject({ state: "completed", notices: [], counts: { written: 12 } });
});

test("a total beside an indexed list is a sign of more pages", async () => {
  const world = await apiWorld(() => ({ results: [{ hits: rows(4), nbHits: 12 }] }));
  const { errors } = await world.run({ records_path: "results[0].hits" });
  expect(errors[0].message).toContain("4 of 12 records, by results[0].nbHits");
});

test("a file with an indexed envelope is drafted with its index", async () => {
  const { config } = await draftConfig(inputOf(JSON.stringify([{ page: 1, total: 3 }, rows(3)])), () => undefined);
  expect(config.source.records_path).toBe("[1]");
});
