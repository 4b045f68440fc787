import { hash } from "node:crypto";

// It shares no code with Harvester, and judges only by the source, plain files and what came through RabbitMQ.

/** What the source holds. */
export interface Truth {
  /** Each record that must be stored, as its line. */
  current: string[];
  /** Lines of files that have been replaced since. */
  former: string[];
  /** The ids of the records that must be rejected. */
  rejects: number[];
}

export interface Feedback {
  id: string;
  type: string;
  data: {
    run_id: string;
    correlation_id?: string;
    key?: string;
    sha256?: string;
    records?: number;
    counts?: Record<"read" | "written" | "rejected" | "skipped", number>;
    files?: { records: number }[];
  };
}

/** Files by key. */
export type Listing = Map<string, Buffer>;

export interface Outcome {
  harvest: Listing;
  rejected: Listing;
  log: Listing;
  feedback: Feedback[];
  /** The correlation ids of the jobs that were submitted. */
  jobs: string[];
}

/** What must hold at any moment. */
export function midwayFindings({ current, former }: Truth, harvest: Listing): string[] {
  const known = new Set([...current, ...former]);
  const lines = [...harvest].flatMap(([key, bytes]) => linesIn(key, bytes) ?? []);
  return [
    ...finding(
      "partial files",
      [...harvest].flatMap(([key, bytes]) => (linesIn(key, bytes) ? [] : key)),
    ),
    ...finding("stored twice", repeated(lines.map(idIn))),
    ...finding(
      "stored, and not in the source",
      lines.filter((line) => !known.has(line)),
    ),
  ];
}

/** What must hold once a run has finished. */
export function finalFindings(truth: Truth, outcome: Outcome): string[] {
  const { harvest, rejected } = outcome;
  const stored = new Set([...harvest].flatMap(([key, bytes]) => linesIn(key, bytes) ?? []));
  const rejects = [...rejected.values()].flatMap((bytes) => String(bytes).split("\n").slice(0, -1));
  const rejectIds = rejects.map((line) => idIn((JSON.parse(line) as { raw: string }).raw));
  return [
    ...midwayFindings({ ...truth, former: [] }, harvest),
    ...finding("lost", truth.current.filter((line) => !stored.has(line)).map(idIn)),
    ...finding(
      "rejects lost",
      truth.rejects.filter((id) => !rejectIds.includes(id)),
    ),
    ...finding("rejected twice, or wrongly", [
      ...repeated(rejectIds),
      ...rejectIds.filter((id) => !truth.rejects.includes(id)),
    ]),
    ...accountFindings(truth, outcome),
  ];
}

function accountFindings({ former, current, rejects }: Truth, { harvest, log, feedback, jobs }: Outcome): string[] {
  const events = new Map(feedback.map((event) => [event.id, event]));
  const ofType = (type: string): Feedback["data"][] =>
    // The log's own receipt follows an unrecorded one.
    [...events.values()]
      .filter((event) => event.type === type && !event.id.endsWith(".unrecorded"))
      .map(({ data }) => data);
  const receipts = ofType("run.finished");
  const files = ofType("file.ready");
  const runs = new Set([...log.values()].map((bytes) => (JSON.parse(String(bytes)) as { run_id: string }).run_id));
  const sum = (numbers: number[]): number => numbers.reduce((a, b) => a + b, 0);
  const billed = (count: "written" | "rejected"): number => sum(receipts.map(({ counts }) => counts![count]));
  const isBalanced = ({ counts, files: listed }: Feedback["data"]): boolean =>
    counts!.read === counts!.written + counts!.rejected + counts!.skipped &&
    counts!.written === sum(listed!.map(({ records }) => records));
  // A replaced file is billed again, as often as some run saw a new version of it.
  const totals = {
    written: [billed("written"), former.length > 0 ? sum(files.map(({ records }) => records!)) : current.length],
    rejected: [billed("rejected"), former.length > 0 ? billed("rejected") : rejects.length],
  };
  return [
    ...finding(
      "runs with no final feedback",
      [...runs].filter((run) => !receipts.some(({ run_id }) => run_id === run)),
    ),
    ...finding(
      "jobs without exactly one receipt",
      jobs.filter((job) => receipts.filter(({ correlation_id }) => correlation_id === job).length !== 1),
    ),
    ...finding("runs with two receipts", repeated(receipts.map(({ run_id }) => run_id))),
    ...finding(
      "events that differ under one id",
      feedback.filter((event) => JSON.stringify(event) !== JSON.stringify(events.get(event.id))).map(({ id }) => id),
    ),
    ...finding(
      "receipts that do not balance",
      receipts.filter((receipt) => !isBalanced(receipt)).map(({ run_id }) => run_id),
    ),
    ...finding(
      "totals of all receipts",
      Object.entries(totals).flatMap(([name, [told, due]]) => (told === due ? [] : `${told} ${name}, not ${due}`)),
    ),
    ...finding(
      "files that were not announced as they are",
      [...harvest].flatMap(([key, bytes]) =>
        files.some((file) => file.key === key && file.sha256 === hash("sha256", bytes)) ? [] : key,
      ),
    ),
  ];
}

/** Undefined for a file that is not whole. A document is one line, and one record. */
function linesIn(key: string, bytes: Buffer): string[] | undefined {
  const text = String(bytes);
  try {
    if (key.endsWith(".json")) JSON.parse(text);
    else if (!text.endsWith("\n")) return undefined;
    return (text.match(/^\{.*/gm) ?? []).map((line) => line.replace(/,$/, "")).filter((line) => JSON.parse(line));
  } catch {
    return undefined;
  }
}

function idIn(record: string): number {
  return Number(/\d+/.exec(record)?.[0]);
}

export function repeated<T>(values: T[]): T[] {
  const seen = new Set<T>();
  return values.filter((value) => seen.size === seen.add(value).size);
}

export function finding(what: string, cases: (string | number)[]): string[] {
  return cases.length > 0 ? [`${what} (${cases.length}): ${cases.slice(0, 5).join(", ")}`] : [];
}
