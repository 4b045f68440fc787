import type { ReactNode } from "react";
import { Link } from "wouter";
import { describePosition } from "../../../src/schema/stored/reject.js";
import { call, path } from "../api/client.js";
import { usePages } from "../api/queries.js";
import type { Page, Pipeline, Reject } from "../api/types.js";
import { useSession } from "../sign-in/session.js";
import { clipped, counted } from "../ui/format.js";
import { Empty, Failure, Listed } from "../ui/states.js";
import { type Column, Table } from "../ui/table.js";
import { useRunStarter } from "./start-run.js";

const MAX_RAW_CHARACTERS = 2000;

const COLUMNS: Column<Reject>[] = [
  { name: "Source", look: "wraps", cell: ({ source }) => source },
  { name: "Position", cell: ({ position }) => describePosition(position) },
  {
    name: "Reason",
    look: "wraps",
    cell: ({ reason, retryable }) => (
      <>
        {reason} {!retryable && <p className="muted">No config can make it pass. Correct it at the source.</p>}
      </>
    ),
  },
  { name: "Record", look: "wraps", cell: ({ raw }) => <code>{clipped(raw, MAX_RAW_CHARACTERS)}</code> },
];

export function RejectTable({ rejects }: { rejects: Reject[] }): ReactNode {
  return <Table label="Rejected records" rows={rejects} columns={COLUMNS} />;
}

export function RejectList({ pipeline: { id, config, rejects } }: { pipeline: Pipeline }): ReactNode {
  const { mayWrite } = useSession();
  const { start, error, isPending } = useRunStarter();
  const address = path`/pipelines/${id}`;
  return (
    <Listed query={usePages<Page<Reject>>(`${address}/rejects`)} empty={<Empty title="No open rejects" />}>
      {(items) => (
        <>
          <div className="row spread">
            <p className="muted">
              The pipeline has {counted(rejects, "open reject")}, from all of its runs. A retry puts them through its
              current config.
            </p>
            {mayWrite && config && (
              <div className="row">
                <Link className="button" href={`${address}/edit`}>
                  Edit the config
                </Link>
                <button disabled={isPending} onClick={() => start(() => call("POST", `${address}/retry`))}>
                  Retry the rejects
                </button>
              </div>
            )}
          </div>
          <Failure error={error} />
          <RejectTable rejects={items} />
        </>
      )}
    </Listed>
  );
}
