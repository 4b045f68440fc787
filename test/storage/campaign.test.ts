import { hash } from "node:crypto";
import { expect, test } from "vitest";
import { finalFindings } from "../../scripts/faults/checker.js";
import { playCase } from "../../scripts/faults/play.js";
import { scratchFolder, serverSettings, withServers } from "../support/world.js";

withServers(["rabbitmq", "postgres"], "the fault campaign", () => {
  const plan = {
    seed: 1,
    number: 1,
    source: "database",
    store: "folder",
    queues: "quorum",
    via: "command",
    faults: [{ kind: "kill", target: "process" }],
  };
  const play = (breaks) => playCase(plan, { root: scratchFolder(), servers: serverSettings, breaks });

  test("passes a sound commit, and catches one that leaves out the source's position", async () => {
    expect(await play()).toEqual({ struck: plan.faults, findings: [] });
    expect((await play("position")).findings.join()).toContain("stored twice");
  });
});

const FILE = '[\n{"id":1},\n{"id":2}\n]\n';
const TRUTH = { current: ['{"id":1}', '{"id":2}'], former: [], rejects: [3] };

function outcomeOf({
  file = FILE,
  announced = file,
  reject = '{"raw":"3,x"}\n',
  counts,
  lastEvent = "run.finished",
  jobs = ["j"],
  more = [],
}) {
  const listing = (key, text) => new Map([[key, Buffer.from(text)]]);
  const receipt = {
    run_id: "r",
    correlation_id: "j",
    counts: { read: 3, written: 2, rejected: 1, skipped: 0, ...counts },
    files: [{ records: 2 }],
  };
  const feedback = [
    { id: "r.2", type: "file.ready", data: { key: "a.json", sha256: hash("sha256", announced), records: 2 } },
    { id: "r.finished", type: lastEvent, data: receipt },
    ...more.map((id) => ({ id, type: "run.finished", data: { ...receipt, state: "other" } })),
  ];
  return {
    harvest: listing("a.json", file),
    rejected: listing("a", reject),
    log: listing("1", '{"run_id":"r"}'),
    feedback,
    jobs,
  };
}

test("the checker finds nothing in a sound outcome", () => {
  expect(finalFindings(TRUTH, outcomeOf({}))).toEqual([]);
});

test.each([
  ["lost", { file: '[\n{"id":1}\n]\n' }],
  ["stored twice", { file: '[\n{"id":1},\n{"id":1},\n{"id":2}\n]\n' }],
  ["stored, and not in the source", { file: FILE.replace("2", "2.0") }],
  ["partial files", { file: FILE.slice(0, -2) }],
  ["rejects lost", { reject: "" }],
  ["rejected twice", { reject: '{"raw":"3,x"}\n'.repeat(2) }],
  ["receipts that do not balance", { counts: { read: 4 } }],
  ["totals of all receipts", { counts: { read: 4, rejected: 2 } }],
  ["runs with no final feedback", { lastEvent: "run.progress" }],
  ["jobs without exactly one receipt", { jobs: ["j", "k"] }],
  ["runs with two receipts", { more: ["r.again"] }],
  ["events that differ", { more: ["r.finished"] }],
  ["files that were not announced", { announced: "other" }],
])("the checker reports: %s", (what, damage) => {
  expect(finalFindings(TRUTH, outcomeOf(damage)).filter((finding) => finding.startsWith(what))).toHaveLength(1);
});
