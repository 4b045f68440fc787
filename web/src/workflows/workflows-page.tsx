import type { ReactNode } from "react";
import { Link } from "wouter";
import { path } from "../api/client.js";
import { usePages } from "../api/queries.js";
import type { Page as PageOf, StoredWorkflow } from "../api/types.js";
import { useSession } from "../sign-in/session.js";
import { Ago } from "../ui/format.js";
import { Page } from "../ui/page.js";
import { Empty, Listed } from "../ui/states.js";
import { type Column, Table } from "../ui/table.js";

const COLUMNS: Column<StoredWorkflow>[] = [
  { name: "Workflow", cell: ({ name }) => <Link href={path`/workflows/${name}`}>{name}</Link> },
  { name: "Description", look: "wraps", cell: ({ value }) => value.description },
  { name: "Rules", look: "number", cell: ({ value }) => value.rules.length },
  { name: "Version", look: "number", cell: ({ version }) => version },
  { name: "Changed", cell: ({ stored_at }) => <Ago time={stored_at} /> },
];

export function WorkflowsPage(): ReactNode {
  const { mayWrite, pipelines } = useSession();
  const create = mayWrite && !pipelines && (
    <Link className="button primary" href="/new-workflow">
      New workflow
    </Link>
  );
  return (
    <Page title="Workflows" actions={create}>
      {pipelines ? (
        <Empty title="Stored workflows belong to all pipelines">
          <p>Your account is for some only. Write a workflow into its pipeline's config.</p>
        </Empty>
      ) : (
        <Workflows />
      )}
    </Page>
  );
}

function Workflows(): ReactNode {
  const empty = (
    <Empty title="No workflows yet">
      <p>A workflow redacts, tidies or routes documents as they come in.</p>
    </Empty>
  );
  return (
    <div className="card stack">
      <Listed query={usePages<PageOf<StoredWorkflow>>("/workflows", 50)} empty={empty}>
        {(items) => <Table label="Workflows" rows={items} columns={COLUMNS} keyOf={({ name }) => name} />}
      </Listed>
    </div>
  );
}
