import { hash } from "node:crypto";
import { systemClock } from "../../lib/clock.js";
import type { Settings } from "../../schema/settings/settings.js";
import { type DocumentRecord, stateOf, unreadRecord } from "../catalog/record.js";
import { DocumentReader } from "../extract/reader.js";
import { dueAction, perform } from "./perform.js";
import type { Plan } from "./plan.js";
import { Toolbox } from "./toolbox.js";
import type { Work } from "./work.js";

/** Takes one file through a workflow in this process, and stores and sends nothing. The file comes first, then its members. */
export async function tryWorkflow(
  plan: Plan,
  name: string,
  bytes: Buffer,
  settings: Settings,
  signal: AbortSignal,
): Promise<DocumentRecord[]> {
  const toolbox = new Toolbox(settings, { clock: systemClock, signal, waitMs: 0, onWait: () => undefined });
  async function run(work: Work, content: Buffer): Promise<Work> {
    while (dueAction(work))
      await perform(work, { ...toolbox.toolsFor(() => Promise.resolve(content)), send: undefined });
    return work;
  }
  const reader = new DocumentReader(
    { run, extractor: () => toolbox.extractor(), twinOf: () => Promise.resolve(undefined), now: () => new Date() },
    {},
  );
  const sha256 = hash("sha256", bytes);
  const now = new Date();
  const file = unreadRecord(
    { _id: "test", pipeline: "test", file_name: name, revision: 0 },
    { size: bytes.length, sha256, modified_at: now, harvested_at: now, location: name },
  );
  // The name is shown as it was given, with any folders.
  file.attrs.name = name;
  const records: DocumentRecord[] = [];
  const keep = (record: DocumentRecord, content: string): Promise<void> =>
    Promise.resolve(
      void records.push({
        ...record,
        file_state: stateOf(record.reason),
        document: record.document && { content, ...record.document },
      }),
    );
  await reader.read(file, bytes, plan, keep).finally(() => toolbox.close());
  return records.sort((a, b) => (a.file_name < b.file_name ? -1 : 1));
}
