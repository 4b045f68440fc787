// An issue tracker. Issues and their comments come as bare lists, in pages that a Link header joins.
import { URL } from "node:url";
import { hour, json } from "./reply.js";

const PAGE = 3;
const ALL_ISSUES = Array.from({ length: 7 }, (_, i) => ({ number: i + 1, title: `Issue ${i + 1}` }));

/** Issue 1 has one comment, issue 2 has two, and so on. The last issue has none. */
const commentsOf = (number) =>
  Array.from({ length: number % ALL_ISSUES.length }, (_, i) => ({
    id: number * 100 + i + 1,
    body: `Comment ${i + 1}`,
    updated_at: hour(i),
  }));

function pageOf(list, url, response) {
  const page = Number(url.searchParams.get("page") ?? 1);
  const next = new URL(url);
  next.searchParams.set("page", page + 1);
  if (page * PAGE < list.length) response.setHeader("link", `<${next.href}>; rel="next"`);
  return list.slice((page - 1) * PAGE, page * PAGE);
}

export const ISSUES = {
  "/issues": (_, { url }, response) => pageOf(ALL_ISSUES, url, response),
  "/issues/{id}/comments": ({ since = "" }, { id, url }, response) => {
    if (!ALL_ISSUES.some((issue) => issue.number === id)) return json(404, { message: "Not Found" });
    const comments = commentsOf(id).filter((comment) => comment.updated_at >= since);
    return pageOf(comments, url, response);
  },
};
