import type { UseMutationResult } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";
import { ApiError } from "../api/client.js";
import type { Document } from "../api/types.js";
import { Metadata, Text, Trace, Troubles } from "../documents/contents.js";
import { useSession } from "../sign-in/session.js";
import { DropZone } from "../ui/drop-zone.js";
import { Field } from "../ui/field.js";
import { Section } from "../ui/page.js";
import { Failure, Loading, NeedsSettings } from "../ui/states.js";

export function Trial({ trial }: { trial: UseMutationResult<{ documents: Document[] }, Error, File> }): ReactNode {
  const { extraction: lacking } = useSession().missing;
  const { mutate, variables: file, data, error, isPending } = trial;
  if (lacking.length > 0) return <NeedsSettings part="Trying a workflow" settings={lacking} />;
  const isInvalid = error instanceof ApiError && error.problems.length > 0;
  const again = file && (
    <button disabled={isPending} onClick={() => mutate(file)}>
      Try again
    </button>
  );
  return (
    <div className="stack loose">
      <Section title="Try it" aside={again}>
        <DropZone
          label="Drop a file to try"
          help="It takes the rules as they are here, and stores nothing."
          takesOne
          onFiles={([first]) => mutate(first!)}
        />
        {isPending && <Loading>Reading {file.name}…</Loading>}
        <Failure error={isInvalid ? new Error("The workflow has faults. They are listed under its rules.") : error} />
      </Section>
      {data && <Outcome documents={data.documents} />}
    </div>
  );
}

function Outcome({ documents }: { documents: Document[] }): ReactNode {
  const [{ index, page }, show] = useState({ index: 0, page: 1 });
  const document = documents[index]!;
  return (
    <>
      {documents.length > 1 && (
        <Field
          label="File"
          value={String(index)}
          options={documents.map(({ file_name }, i) => [String(i), file_name])}
          onChange={(chosen) => show({ index: Number(chosen), page: 1 })}
        />
      )}
      <Troubles document={document} />
      <Text document={document} page={page} onPage={(next) => show({ index, page: next })} />
      <Trace document={document} />
      <Metadata document={document} />
    </>
  );
}
