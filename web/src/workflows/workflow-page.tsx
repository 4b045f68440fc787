import { useMutation, useQuery } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";
import { useLocation } from "wouter";
import { ApiError, call, changedMeanwhile, exists, formOf, path, withQuery } from "../api/client.js";
import { useAction } from "../api/queries.js";
import type { Document, StoredWorkflow } from "../api/types.js";
import { useSession } from "../sign-in/session.js";
import { DeleteButton } from "../ui/buttons.js";
import { Field } from "../ui/field.js";
import { useAddressQuery, useUnsaved } from "../ui/hooks.js";
import { JsonEditor } from "../ui/json-editor.js";
import { Page, Section } from "../ui/page.js";
import { Failure, Loaded, ViewOnly } from "../ui/states.js";
import { Trial } from "./trial.js";

const TRAIL: [string, string][] = [["Workflows", "/workflows"]];
const STARTER: StoredWorkflow["value"] = {
  description: "Redacts contact details, and finds the language.",
  rules: [
    { name: "privacy", actions: [{ type: "entities", entities: ["email", "phone"], mode: "redact" }] },
    { name: "language", actions: [{ type: "language" }] },
  ],
};

export function NewWorkflow(): ReactNode {
  return (
    <Page title="New workflow" trail={TRAIL}>
      {useSession().mayWrite ? <WorkflowEditor /> : <ViewOnly />}
    </Page>
  );
}

export function WorkflowPage({ name }: { name: string }): ReactNode {
  const { mayWrite } = useSession();
  const [, navigate] = useLocation();
  const [{ version }] = useAddressQuery();
  const address = path`/workflows/${name}`;
  const query = useQuery({
    queryKey: ["editing", address, version],
    queryFn: () => call<StoredWorkflow>("GET", withQuery(address, { version })),
    gcTime: 0,
  });
  const remove = mayWrite && query.data && (
    <DeleteButton
      question={`Delete the workflow ${name}?`}
      consequence="Runs of a pipeline that names it fail until its config is changed."
      remove={() => call("DELETE", address)}
      onDone={() => navigate("/workflows")}
    />
  );
  return (
    <Page title={name} trail={TRAIL} actions={remove}>
      <Loaded query={query}>
        {(stored) => <WorkflowEditor key={stored.version} stored={stored} isNamedVersion={version !== undefined} />}
      </Loaded>
    </Page>
  );
}

/** `isNamedVersion` is for a version that was asked for by number. Saving it over later ones is what the user means. */
function WorkflowEditor({ stored, isNamedVersion }: { stored?: StoredWorkflow; isNamedVersion?: boolean }): ReactNode {
  const { mayWrite } = useSession();
  const [, navigate] = useLocation();
  const [name, setName] = useState(stored?.name ?? "");
  const [saved, setSaved] = useState({
    text: JSON.stringify(stored?.value ?? STARTER, null, 2),
    version: stored?.version,
  });
  const isChanged = (typed: string): boolean => typed !== saved.text;
  const { value: text, setValue: setText, forget } = useUnsaved(saved.text, isChanged, saved.version);
  const save = useAction(async () => {
    if (!/^[a-z\d][\w-]{0,99}$/i.test(name))
      throw new ApiError("The workflow needs a name", "Use letters, digits, - and _.");
    const address = path`/workflows/${name}`;
    if (!stored && (await exists(address))) throw new ApiError(`The name ${name} is taken`, "Choose another.");
    if (stored && !isNamedVersion && (await call<StoredWorkflow>("GET", address)).version !== saved.version)
      throw changedMeanwhile("workflow");
    setSaved({ text, version: (await call<StoredWorkflow>("PUT", address, text)).version });
    // A stored workflow's page stays open, and what is typed during the save is still unsaved.
    if (!stored) forget();
    return address;
  });
  const trial = useMutation({
    mutationFn: (file: File) =>
      call<{ documents: Document[] }>("POST", "/workflows/draft/test", formOf("workflow", text, file)),
  });
  const { error: latest } = save.submittedAt > trial.submittedAt ? save : trial;
  const problems = latest instanceof ApiError ? latest.problems : [];
  const state = saved.version && (
    <span className="muted" role="status">
      Version {saved.version}
      {text !== saved.text && ", with unsaved changes"}
    </span>
  );
  return (
    <div className={mayWrite ? "beside evenly" : undefined}>
      <Section title="Rules" aside={state}>
        {!stored && <Field label="Name" value={name} onChange={setName} />}
        <JsonEditor
          label="Workflow as JSON"
          text={text}
          problems={problems}
          onChange={mayWrite ? setText : undefined}
        />
        {problems.length === 0 && <Failure error={save.error} />}
        {mayWrite && (
          <div className="row spread">
            <small className="muted">A saved version applies to the documents that come from then on.</small>
            <button
              className="primary"
              disabled={save.isPending}
              onClick={() => save.mutate(undefined, { onSuccess: (address) => stored ?? navigate(address) })}
            >
              Save
            </button>
          </div>
        )}
      </Section>
      {mayWrite && <Trial trial={trial} />}
    </div>
  );
}
