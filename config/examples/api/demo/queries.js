// GraphQL, OData and Socrata. Each understands only the queries of its recipe, and refuses others in its own way.
import { Buffer } from "node:buffer";
import { URL } from "node:url";
import { hour, json, SECRET } from "./reply.js";

const isSince = (time, since) => since === undefined || Date.parse(time) >= Date.parse(since);

const ORDERS = Array.from({ length: 45 }, (_, i) => ({
  id: `order-${i + 1}`,
  total: `${10 + i}.50`,
  updatedAt: hour(i),
}));

/** A connection. Its last page has an `endCursor` too, and an error comes with status 200. */
function graphql(_, { authorization, body }) {
  if (authorization !== `Bearer ${SECRET}`) return undefined;
  const { query, variables = {} } = JSON.parse(body);
  const first = Number(/orders\(first: (\d+)/.exec(query)?.[1]);
  if (!(first <= 100)) return { data: null, errors: [{ message: "orders needs `first`, of at most 100" }] };
  const edges = ORDERS.filter((order) => isSince(order.updatedAt, variables.since)).map((node) => ({
    cursor: Buffer.from(node.id).toString("base64"),
    node,
  }));
  const start = edges.findIndex((edge) => edge.cursor === variables.after) + 1;
  const page = edges.slice(start, start + first);
  const pageInfo = { hasNextPage: start + first < edges.length, endCursor: page.at(-1)?.cursor ?? null };
  return { data: { orders: { edges: page.map(({ node }) => ({ node })), pageInfo } } };
}

const INVOICES = Array.from({ length: 45 }, (_, i) => ({
  "@odata.etag": `W/"${i + 1}"`,
  InvoiceID: 1001 + i,
  Amount: 200.25 + i,
  Modified: hour(i),
}));
const ODATA_PAGE = 20;

/** OData 4. The server sets the page size, and its next link holds the whole query. */
function odata({ $filter, $count, $skiptoken = 0 }, { url }) {
  const since = /^Modified ge (\d{4}-\S+Z)$/.exec($filter)?.[1];
  if ($filter && !since) return json(400, { error: { code: "BadRequest", message: `Invalid $filter: ${$filter}` } });
  const matches = INVOICES.filter((invoice) => isSince(invoice.Modified, since));
  const rest = matches.filter((invoice) => invoice.InvoiceID > Number($skiptoken));
  const value = rest.slice(0, ODATA_PAGE);
  const next = new URL(url);
  next.searchParams.set("$skiptoken", value.at(-1)?.InvoiceID);
  return {
    "@odata.context": `${url.origin}/odata/$metadata#Invoices`,
    "@odata.count": $count === "true" ? matches.length : undefined,
    value,
    "@odata.nextLink": rest.length > ODATA_PAGE ? next.href : undefined,
  };
}

const TREES = Array.from({ length: 2300 }, (_, i) => ({
  system: { ":id": `row-${String(i + 1).padStart(4, "0")}`, ":updated_at": hour(i % 48).replace("Z", ".000Z") },
  columns: { species: ["lime", "oak", "plane"][i % 3], height_m: i % 10 === 9 ? undefined : `${5 + (i % 20)}.50` },
}));

/** SODA 2.1: a bare list of 1,000 rows by default, numbers as text, no key for an empty cell, and system fields on request. */
function socrata({ $select = "*", $where, $order, $limit = 1000, $offset = 0 }, _, response) {
  const since = /^:updated_at >= '([^']+)'$/.exec($where)?.[1];
  if ($where && !since) return json(400, { error: true, message: `Could not parse SoQL query: ${$where}` });
  response.setHeader("x-soda2-fields", '["species","height_m"]');
  const matches = TREES.filter(({ system }) => isSince(system[":updated_at"], since));
  // Without $order, pages are not cut from one order.
  if (!$order && Number($offset) > 0) matches.reverse();
  const page = matches.slice(Number($offset), Number($offset) + Number($limit));
  return page.map(({ system, columns }) => ($select.includes(":*") ? { ...system, ...columns } : columns));
}

export const QUERIES = { "/graphql": graphql, "/odata/Invoices": odata, "/resource/tree-2026.json": socrata };
