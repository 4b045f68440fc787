import type { ReactNode } from "react";
import { path } from "../api/client.js";
import { useVersioned } from "../api/queries.js";
import type { Commit, Pipeline } from "../api/types.js";
import { Bars, MOST_BARS } from "../ui/charts.js";
import { count, counted, moment, size } from "../ui/format.js";

export function Volume({ pipeline: { id, last_commit } }: { pipeline: Pipeline }): ReactNode {
  const { data, error } = useVersioned<{ commits: Commit[] }>(path`/pipelines/${id}/volume`, last_commit);
  const commits = data?.commits.slice(-MOST_BARS) ?? [];
  if (commits.length === 0) return <span className="muted">{error ? "Cannot be read" : data && "Nothing lately"}</span>;
  const bars = commits.map(({ at, counts: { written, rejected }, bytes }) => ({
    good: written,
    bad: rejected,
    title: `${moment(at)}: ${count(written)} written, ${count(rejected)} rejected, ${size(bytes)}`,
  }));
  const total = bars.reduce((sum, { good }) => sum + good, 0);
  return <Bars bars={bars} label={`${counted(total, "record")} in the last ${counted(bars.length, "commit")}`} />;
}
