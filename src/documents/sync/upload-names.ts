import { StoreError } from "../../lib/problem.js";
import type { Outcome } from "../../run/batch.js";
import type { NameRedactor } from "../../run/name-redactor.js";
import type { Session } from "../../run/session.js";
import type { Config } from "../../schema/config/config.js";
import type { Documents } from "../../schema/documents/documents.js";
import type { Change } from "../../schema/stored/log.js";
import type { Notice } from "../../schema/stored/receipt.js";
import type { CommitLog } from "../../storage/log/commit-log.js";
import type { ObjectStore } from "../../storage/stores/store.js";
import { nameRedactorOf, type Redact, shownKey } from "../redaction/names.js";
import { keptPlans, type Plan, planOf } from "../workflow/plan.js";
import { documentIdOf } from "./sources.js";

/** How long the workflow is cached. It expires so that a polling run notices a new version. */
const PLAN_LASTS_MS = 2000;

/** Redacts uploads' names in what a run reports of them before they are read: progress, events and the receipt. */
export class UploadNames implements NameRedactor {
  private redact: Redact = (name) => name;
  private loadedAt = -Infinity;

  constructor(
    private readonly config: Config,
    private readonly session: Session,
  ) {}

  /** Loads the workflow as it is stored now. */
  async refresh(): Promise<void> {
    if (Date.now() - this.loadedAt < PLAN_LASTS_MS) return;
    this.redact = nameRedactorOf(
      await redactingPlans(this.session.store, this.config.id, this.config.documents!),
      "unread",
    );
    this.loadedAt = Date.now();
  }

  name(name: string): string {
    return this.redact(name);
  }

  remark<T extends Notice>(remark: T): T {
    return redactedRemark(remark, this.config.id, this.redact);
  }

  async outcome(outcome: Outcome): Promise<Outcome> {
    await this.refresh();
    const { change, notices, error } = outcome;
    return {
      ...outcome,
      change: change && withShownNames(this.session.writer.log, change, this.redact),
      notices: notices?.map((notice) => this.remark(notice)),
      error: error && this.remark(error),
    };
  }
}

/**
 * The current workflow's plan, or the pipeline's kept plans if that cannot be loaded. A delete must work without the
 * workflow; the run fails later if it does need the workflow.
 */
export async function redactingPlans(store: ObjectStore, pipeline: string, { workflow }: Documents): Promise<Plan[]> {
  try {
    return [await planOf(store, workflow)];
  } catch (error) {
    if (error instanceof StoreError) throw error;
    return keptPlans(store, pipeline);
  }
}

function withShownNames({ id, state }: CommitLog, change: Change, redact: Redact): Change {
  const { source, files, replaces } = change;
  const name = redact(source.name);
  if (name === source.name) return change;
  const earlier = state.sources.get(source.name);
  const shown = {
    name,
    keys: files.map(({ key }) => shownKey(key, documentIdOf(id, source), redact)),
    replaces: replaces.map((key) => shownKey(key, earlier && documentIdOf(id, earlier), redact)),
  };
  return { ...change, shown };
}

/** Gives changes their redacted names without a config, by every workflow that the pipeline has used. */
export async function withKeptRedaction(log: CommitLog, changes: Change[]): Promise<Change[]> {
  const redact = nameRedactorOf(await keptPlans(log.store, log.id), "unread");
  return changes.map((change) => withShownNames(log, change, redact));
}

/**
 * Redacts the upload's name in a notice or error. One with no `source` may still contain a store key, and is redacted
 * only from that key on, since a server's address is no secret.
 */
export function redactedRemark<T extends Notice>(remark: T, pipeline: string, redact: Redact): T {
  const { source, message } = remark;
  if (source === undefined) {
    const fromKeyOn = new RegExp(String.raw`(?<=\b(?:upload|harvest|originals)/${pipeline}/)[^]+`);
    return { ...remark, message: message.replace(fromKeyOn, redact) };
  }
  const shown = redact(source);
  if (shown === source) return remark;
  return { ...remark, source: shown, message: message.split(source).map(redact).join(shown) };
}
