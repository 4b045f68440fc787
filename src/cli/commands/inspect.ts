import { checkServers } from "../../inspect/doctor.js";
import { pipelineIds, type PipelineStatus, statusOf } from "../../inspect/status.js";
import { verify as verifyPipeline } from "../../inspect/verify.js";
import { formatBytes } from "../../lib/units.js";
import { plural } from "../../lib/words.js";
import { readServiceSettings } from "../../schema/settings/service-settings.js";
import { requireId, withStore } from "../inputs.js";
import { EXIT, say, sayJson, table, warnProblem } from "../terminal.js";

export function status(id: string | undefined, { json }: { json?: boolean }): Promise<void> {
  return withStore(async (store, { rabbitmqUrl }) => {
    const all: PipelineStatus[] = [];
    for (const each of id === undefined ? await pipelineIds(store) : [requireId(id)])
      all.push(await statusOf(store, each));
    if (json) return sayJson(id === undefined ? all : all[0]);
    if (all.length === 0) return say(`No pipeline has run in ${store.location}`);

    const header = ["PIPELINE", "STATE", "FILES", "RECORDS", "SIZE", "REJECTS", "COMMIT", "LAST SUCCESS", "HEALTH"];
    const rows = all.map(({ pipeline, state, health, files, records, bytes, rejects, last_commit, last_success_at }) =>
      [
        pipeline,
        state,
        files,
        records,
        formatBytes(bytes),
        rejects,
        last_commit,
        last_success_at ?? "never",
        health.state,
      ].map(String),
    );
    say(table([header, ...rows]));
    for (const { pipeline, health } of all)
      if (health.state !== "ok") say(`${pipeline} is ${health.state}. ${health.reason}`);
    const targets = all.flatMap(({ pipeline, targets }) =>
      targets.map(({ target, backlog, sent, rejected, failure = "" }) =>
        [pipeline, target, backlog, sent, rejected, failure].map(String),
      ),
    );
    if (targets.length > 0)
      say(`\n${table([["PIPELINE", "TARGET", "BACKLOG", "SENT", "REJECTED", "FAILURE"], ...targets])}`);
    if (rabbitmqUrl) {
      for (const { pipeline, feedback_backlog } of all) {
        if (feedback_backlog > 0) say(`${pipeline} has feedback waiting for RabbitMQ, which its next run sends.`);
      }
    }
    for (const { pipeline, waiting } of all)
      if (waiting) say(`${pipeline} waits until ${waiting.until}: ${waiting.reason}`);
    const receipt = id === undefined ? undefined : all[0]!.last_receipt;
    if (!receipt) return;
    const { read, written, rejected, skipped } = receipt.counts;
    say(`\nLast run ${receipt.run_id}: ${receipt.state} at ${receipt.finished_at}`);
    say(`  ${read} read, ${written} written, ${rejected} rejected, ${skipped} skipped`);
    for (const { code, message } of [...receipt.errors, ...receipt.notices]) say(`  ${code}: ${message}`);
  });
}

export function verify(id: string): Promise<void> {
  return withStore(async (store) => {
    const { commits, files, records, problems } = await verifyPipeline(store, requireId(id));
    problems.forEach(warnProblem);
    const verdict = problems.length === 0 ? "matches its log" : `has ${plural(problems.length, "problem")}`;
    say(`${id} ${verdict}: ${plural(files, "file")}, ${plural(records, "record")}, ${plural(commits, "commit")}`);
    if (problems.length > 0) process.exitCode = EXIT.failed;
  });
}

export async function doctor(): Promise<void> {
  for (const { name, state, detail, problem } of await checkServers(readServiceSettings(process.env))) {
    say(`${state.padEnd(6)}  ${name.padEnd(8)}  ${detail}`);
    if (!problem) continue;
    say(`${" ".repeat(18)}${problem.hint}`);
    process.exitCode = EXIT.failed;
  }
}
