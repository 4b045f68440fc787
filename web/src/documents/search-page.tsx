import { type ReactNode, useState } from "react";
import { Link } from "wouter";
import { snippetParts } from "../../../src/lib/snippet.js";
import { path, withQuery } from "../api/client.js";
import { usePages } from "../api/queries.js";
import type { SearchResult } from "../api/types.js";
import { useSession } from "../sign-in/session.js";
import { Field, type FieldProps } from "../ui/field.js";
import { count, counted } from "../ui/format.js";
import { useAddressQuery } from "../ui/hooks.js";
import { Page } from "../ui/page.js";
import { Empty, Failure, Loading, More, NeedsSettings } from "../ui/states.js";
import { pipelineOptions, useArchives } from "./archives.js";

const BLANK = {
  q: "",
  similar: "",
  pipeline: "",
  type: "",
  tag: "",
  language: "",
  author: "",
  field: "",
  since: "",
  until: "",
  sort: "",
};
const ORDERS: [string, string][] = [
  ["", "Best match"],
  ["date", "Newest"],
  ["name", "Name"],
];
type Question = typeof BLANK;
type Binding = Pick<FieldProps, "value" | "onChange">;

export function SearchPage(): ReactNode {
  const { search: lacking } = useSession().missing;
  return (
    <Page title="Search">{lacking.length > 0 ? <NeedsSettings part="Search" settings={lacking} /> : <Search />}</Page>
  );
}

function Search(): ReactNode {
  const [query, ask] = useAddressQuery();
  const question = Object.fromEntries(Object.keys(BLANK).map((key) => [key, query[key] ?? ""])) as Question;
  const results = usePages<SearchResult>(withQuery("/search", question), 20);
  const first = results.data?.pages[0];
  return (
    <>
      <SearchForm question={question} result={first} onAsk={ask} />
      <div className="card stack">
        <Failure error={results.error} retry={results.refetch} />
        {results.isPending && <Loading>Searching…</Loading>}
        {first?.suggestion !== undefined && (
          <p>
            Did you mean{" "}
            <Link href={withQuery("/search", { ...question, q: first.suggestion })}>{first.suggestion}</Link>?
          </p>
        )}
        {question.similar && (
          <p>
            Only documents like <Link href={path`/documents/${question.similar}`}>this one</Link> are shown.{" "}
            <Link href={withQuery("/search", { ...question, similar: "" })}>Show all</Link>
          </p>
        )}
        {first?.total === 0 && (
          <Empty title="Nothing was found">
            <p>Try fewer words or filters.</p>
          </Empty>
        )}
        {first && first.total > 0 && (
          <>
            <h2 aria-live="polite">{counted(first.total, "document")}</h2>
            {first.match === "some" && <p>No document has every word. These have some of them.</p>}
            <ul className="hits" aria-label="Results">
              {results.data!.pages.flatMap(({ hits }) => hits.map((hit) => <Hit key={hit.id} hit={hit} />))}
            </ul>
          </>
        )}
        <More query={results} />
      </div>
    </>
  );
}

function SearchForm({
  question,
  result,
  onAsk,
}: {
  question: Question;
  result?: SearchResult;
  onAsk: (question: Question) => void;
}): ReactNode {
  const archives = useArchives().data;
  // What is typed gives way when the address changes, as on going back.
  const address = JSON.stringify(question);
  const [typed, setTyped] = useState({ address, question });
  if (typed.address !== address) setTyped({ address, question });
  const draft = typed.question;
  const typing = (key: keyof Question): Binding => ({
    value: draft[key],
    onChange: (value: string) => setTyped({ address, question: { ...draft, [key]: value } }),
  });
  const choosing = (key: keyof Question): Binding => ({
    value: draft[key],
    onChange: (value: string) => onAsk({ ...draft, [key]: value }),
  });
  const counting = (
    key: keyof Question,
    counts: Record<string, number> = {},
  ): Binding & Pick<FieldProps, "options"> => {
    // The chosen value stays in the list when nothing has it.
    const chosen = draft[key] ? { [draft[key]]: 0 } : {};
    const options = Object.entries({ ...chosen, ...counts }).map(([value, number]): [string, string] => [
      value,
      `${value} (${count(number)})`,
    ]);
    return { ...choosing(key), options: [["", "All"], ...options] };
  };
  return (
    <form className="card stack" role="search" onSubmit={(event) => (event.preventDefault(), onAsk(draft))}>
      <div className="asking">
        <Field label="Words" type="search" placeholder={'turbine "annual report" inspect* -draft'} {...typing("q")} />
        <button className="primary">Search</button>
      </div>
      <div className="fields">
        <Field label="Pipeline" options={pipelineOptions(archives)} {...choosing("pipeline")} />
        <Field label="Type" {...counting("type", result?.types)} />
        <Field label="Tag" {...counting("tag", result?.tags)} />
        <Field label="Language" {...counting("language", result?.languages)} />
        <Field label="Author" {...typing("author")} />
        <Field label="Field" placeholder="customer=north" {...typing("field")} />
        <Field label="Made from" type="date" {...typing("since")} />
        <Field label="Made up to" type="date" {...typing("until")} />
        <Field label="Order" options={ORDERS} {...choosing("sort")} />
      </div>
    </form>
  );
}

function Hit({
  hit: { id, file_name, pipeline, type, date, tags, partial, page, snippets, snippet_pages },
}: {
  hit: SearchResult["hits"][number];
}): ReactNode {
  const at = (number?: number | null): string => withQuery(path`/documents/${id}`, { page: number ?? undefined });
  return (
    <li className="stack tight">
      <h3>
        <Link href={at(page)}>{file_name}</Link>
      </h3>
      <small className="muted">
        {[pipeline, type, date.slice(0, 10), ...tags, ...(partial ? ["partly read"] : [])].join(" · ")} ·{" "}
        <Link href={withQuery("/search", { similar: id })}>Similar</Link>
      </small>
      {snippets.map((snippet, index) => (
        <p key={index}>
          {snippet_pages[index] && (
            <Link className="chip" href={at(snippet_pages[index])}>
              Page {snippet_pages[index]}
            </Link>
          )}{" "}
          <Snippet html={snippet} />
        </p>
      ))}
    </li>
  );
}

function Snippet({ html }: { html: string }): ReactNode {
  return snippetParts(html).map((part, index) => (index % 2 ? <mark key={index}>{part}</mark> : part));
}
