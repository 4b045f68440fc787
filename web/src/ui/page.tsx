import { type ReactNode, useEffect, useId, useRef } from "react";
import { Link } from "wouter";
import { Empty } from "./states.js";

interface PageProps {
  title: string;
  /** The way here, as names and addresses. */
  trail?: [string, string][];
  status?: ReactNode;
  actions?: ReactNode;
  children: ReactNode;
}

export function Page({ title, trail = [], status, actions, children }: PageProps): ReactNode {
  const heading = useRef<HTMLHeadingElement>(null);
  // As after a page load, the keyboard and screen readers start at the top.
  useEffect(() => {
    heading.current?.focus({ preventScroll: true });
    window.scrollTo(0, 0);
  }, []);
  return (
    <div className="stack loose">
      <title>{`${title} · Harvester`}</title>
      <div className="page-head">
        <div>
          {trail.length > 0 && (
            <nav className="trail" aria-label="Breadcrumb">
              {trail.map(([name, href]) => (
                <Link key={href} href={href}>
                  {name}
                </Link>
              ))}
            </nav>
          )}
          <div className="row">
            <h1 ref={heading} tabIndex={-1}>
              {title}
            </h1>
            <span role="status">{status}</span>
          </div>
        </div>
        <div className="row">{actions}</div>
      </div>
      {children}
    </div>
  );
}

export function Section({
  title,
  aside,
  children,
}: {
  title: string;
  aside?: ReactNode;
  children: ReactNode;
}): ReactNode {
  const id = useId();
  return (
    <section className="card stack" aria-labelledby={id}>
      <div className="row spread">
        <h2 id={id}>{title}</h2>
        {aside && <div className="row">{aside}</div>}
      </div>
      {children}
    </section>
  );
}

/** Names with their values. Those with none are left out. */
export function Facts({
  facts,
  look = "tiles",
}: {
  facts: [string, ReactNode][];
  look?: "tiles" | "figures" | "lines";
}): ReactNode {
  return (
    <dl className={look}>
      {facts.map(
        ([name, value], index) =>
          value !== undefined && (
            <div key={index}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

export function NoSuchPage(): ReactNode {
  return (
    <Page title="Not found">
      <Empty title="There is no such page">
        <Link href="/pipelines">Go to the pipelines</Link>
      </Empty>
    </Page>
  );
}
