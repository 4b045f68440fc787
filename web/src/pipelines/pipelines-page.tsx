import type { ReactNode } from "react";
import { Link } from "wouter";
import { path } from "../api/client.js";
import { usePages } from "../api/queries.js";
import type { Page as PageOf, Pipeline } from "../api/types.js";
import { useSession } from "../sign-in/session.js";
import { Badge } from "../ui/badge.js";
import { Ago, count } from "../ui/format.js";
import { Page } from "../ui/page.js";
import { Empty, Listed } from "../ui/states.js";
import { type Column, Table } from "../ui/table.js";
import { sourceName } from "./describe.js";
import { Volume } from "./volume.js";

const COLUMNS: Column<Pipeline>[] = [
  { name: "Pipeline", cell: ({ id }) => <Link href={path`/pipelines/${id}`}>{id}</Link> },
  { name: "State", cell: ({ state }) => <Badge state={state} /> },
  {
    name: "Health",
    cell: ({ health }) => (
      <>
        <Badge state={health.state} /> {health.state !== "ok" && health.reason}
      </>
    ),
  },
  { name: "Source", cell: ({ config }) => sourceName(config) },
  { name: "Last success", cell: ({ last_success_at }) => <Ago time={last_success_at} otherwise="Never" /> },
  { name: "Next run", cell: ({ next_run_at }) => <Ago time={next_run_at} /> },
  { name: "Records", look: "number", cell: ({ records }) => count(records) },
  {
    name: "Rejects",
    look: "number",
    cell: ({ id, rejects }) => rejects && <Link href={path`/pipelines/${id}/rejects`}>{count(rejects)}</Link>,
  },
  { name: "Recent volume", cell: (pipeline) => <Volume pipeline={pipeline} /> },
];

export function PipelinesPage(): ReactNode {
  const { mayWrite } = useSession();
  const pipelines = usePages<PageOf<Pipeline>>("/pipelines", 50);
  const empty = (
    <Empty title="No pipelines yet">
      <p>
        {mayWrite ? "Start a new pipeline from a file, an API or a topic." : "They show here once someone sets one up."}
      </p>
    </Empty>
  );
  return (
    <Page
      title="Pipelines"
      actions={
        mayWrite && (
          <Link className="button primary" href="/new-pipeline">
            New pipeline
          </Link>
        )
      }
    >
      <div className="card stack">
        <Listed query={pipelines} empty={empty}>
          {(items) => <Table label="Pipelines" rows={items} columns={COLUMNS} keyOf={({ id }) => id} />}
        </Listed>
      </div>
    </Page>
  );
}
