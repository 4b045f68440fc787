import { Type } from "@sinclair/typebox";
import { HarvesterError } from "../../lib/problem.js";
import type { Call } from "./route.js";

export const preconditions = {
  "if-match": Type.Optional(
    Type.String({ description: "The `ETag` that you read. If another edit has come since, the reply is 412." }),
  ),
  "if-none-match": Type.Optional(Type.String({ description: "`*` stores it only if there is none yet." })),
};

export function hasPrecondition({ request: { headers } }: Call): boolean {
  return headers["if-match"] !== undefined || headers["if-none-match"] !== undefined;
}

export function setEtag({ reply }: Call, revision: string | number): void {
  void reply.header("etag", `"${revision}"`);
}

/** Throws unless the request's conditions hold for the current revision, which is undefined if nothing is stored. */
export function checkPreconditions({ request: { headers } }: Call, revision: string | number | undefined): void {
  // A proxy that compresses a reply makes its tag weak, and people leave off the quotes.
  const names = (header: string): boolean =>
    revision !== undefined &&
    header.split(",").some((tag) => ["*", String(revision)].includes(tag.trim().replace(/^W\/|"/g, "")));
  const { "if-match": match, "if-none-match": noneMatch } = headers;
  if ((match === undefined || names(match)) && (noneMatch === undefined || !names(noneMatch))) return;
  throw editConflict(revision === undefined ? "It is not stored" : `What is stored now has the ETag "${revision}"`);
}

function editConflict(message: string): HarvesterError {
  return new HarvesterError(
    "EDIT_CONFLICT",
    `${message}, so nothing was changed`,
    "GET it again, make your edit in that, and send it with its ETag.",
  );
}
