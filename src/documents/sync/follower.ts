import type { Filter } from "mongodb";
import pMap from "p-map";
import { patiently, type RetryPolicy } from "../../clients/outage.js";
import { unlessCancelled } from "../../lib/clock.js";
import { MIB } from "../../lib/limits.js";
import { codeOf, messageOf } from "../../lib/problem.js";
import type { Documents } from "../../schema/documents/documents.js";
import { requireSetting, type Settings } from "../../schema/settings/settings.js";
import type { OfRun } from "../../schema/stored/events.js";
import type { Notice } from "../../schema/stored/receipt.js";
import { keys } from "../../storage/keys.js";
import type { SourceIndex } from "../../storage/log/source-index.js";
import type { ObjectStore } from "../../storage/stores/store.js";
import { Catalog, REMOVED_NAME, stateNamesOf } from "../catalog/catalog.js";
import type { FileLabels } from "../catalog/label-store.js";
import { checkOwnRecords } from "../catalog/ownership.js";
import type { DocumentRecord } from "../catalog/record.js";
import { removeTexts } from "../catalog/texts.js";
import { DocumentReader } from "../extract/reader.js";
import { nameRedactorOf, shownAgain, withNamesOf, withRedactedNames } from "../redaction/names.js";
import { fillIndex, indexRecords } from "../search/indexer.js";
import { SearchIndex } from "../search/search-index.js";
import { checkQueues, keepPlan, keptPlan, type Plan, planOf, redacts } from "../workflow/plan.js";
import { WorkflowRunner } from "../workflow/runner.js";
import { Toolbox } from "../workflow/toolbox.js";
import { Announcer, type Audience } from "./announcer.js";
import { keeperOf, type KeeperParts, twinOf } from "./keeper.js";
import { hasSameLabels, LabelFollower } from "./label-follower.js";
import { redactingPlans } from "./upload-names.js";

/** A source file that the commit log currently lists. */
export interface Original {
  id: string;
  /** Its true name. */
  name: string;
  size: number;
  /** Builds the document's initial record, with unredacted names and nothing from its content. */
  describe(): Promise<DocumentRecord>;
  /** Reads the file, or only its start if it is larger than `maxBytes`. */
  read(maxBytes: number): Promise<Buffer>;
}

interface FollowerOptions {
  run: OfRun;
  /** The number of the run's claim in the log. */
  claim: number;
  audience: Audience;
  documents: Documents;
  settings: Settings;
  store: ObjectStore;
  retryPolicy: RetryPolicy;
  /** The source files as the log lists them now. */
  sources: () => SourceIndex;
  /** Throws once another run has taken over. */
  checkOwner(): Promise<void>;
  /** Called with the records that have reached a final state. */
  onIndexed(records: DocumentRecord[]): void;
}

const REGISTERED_AT_ONCE = 500;
/** Larger files are read one at a time, since each is held in memory. */
const SMALL_BYTES = 32 * MIB;
const INDEX_EVERY_MS = 2000;

/**
 * Reconciles MongoDB with the commit log, and the search index with MongoDB. It compares their contents and keeps no
 * checkpoint, so it recovers from a crash at any point.
 */
export class DocumentFollower {
  private readonly catalog: Catalog;
  private readonly index: SearchIndex;
  private readonly toolbox: Toolbox;
  private readonly runner: WorkflowRunner;
  private readonly keeping: KeeperParts;
  private readonly plans = new Map<string, Promise<Plan | undefined>>();
  private readonly reader: DocumentReader;
  private readonly announcer: Announcer;
  private readonly labels: LabelFollower;
  private readonly stopping = new AbortController();
  /** How many documents have the content of each file that is being read. One with no copy needs no search for a twin. */
  private copies = new Map<string, number>();
  private prepared?: Promise<unknown>;
  private indexing?: Promise<void>;
  private indexedAt = 0;

  constructor(private readonly options: FollowerOptions) {
    const { settings, store, run, audience, documents } = options;
    const { mongoUrl, search, tikaUrl, ocrLanguages } = settings.documents;
    requireSetting(tikaUrl, "HARVESTER_TIKA_URL", "documents");
    const retryPolicy = {
      ...options.retryPolicy,
      signal: AbortSignal.any([options.retryPolicy.signal, this.stopping.signal]),
    };
    const attempt = <T>(action: () => Promise<T>): Promise<T> => patiently(retryPolicy, action);
    const now = (): Date => retryPolicy.clock.now();
    this.catalog = new Catalog(requireSetting(mongoUrl, "HARVESTER_MONGO_URL", "documents"), attempt);
    this.index = new SearchIndex(requireSetting(search, "HARVESTER_ELASTICSEARCH_URL", "documents"), attempt);
    this.toolbox = new Toolbox(settings, retryPolicy);
    this.runner = new WorkflowRunner(this.toolbox, { settings, store, signal: retryPolicy.signal });
    this.keeping = { catalog: this.catalog, store, ocrLanguages };
    const hasRedacted = async (): Promise<boolean> => Boolean(await store.stat(keys.redacts(run.pipeline)));
    this.announcer = new Announcer(this.catalog, { ...run, now, redacts: hasRedacted }, audience);
    this.labels = new LabelFollower(
      { store, pipeline: run.pipeline, sources: options.sources },
      {
        catalog: this.catalog,
        checkOwner: () => options.checkOwner(),
        currentPlans: () => redactingPlans(store, run.pipeline, documents),
        pinnedPlan: (record) => this.pinnedPlan(record),
      },
    );
    this.reader = new DocumentReader(
      {
        now,
        extractor: () => this.toolbox.extractor(),
        run: (work, bytes) => this.runner.run(work, bytes),
        twinOf: async (record, plan) =>
          this.copies.get(record.attrs.sha256) === 1 && !record.parent ? undefined : twinOf(record, plan, this.keeping),
      },
      documents,
    );
  }

  /** The workflow as it is stored now. */
  async currentPlan(): Promise<Plan> {
    const { store, documents, run, settings } = this.options;
    const plan = await planOf(store, documents.workflow);
    checkQueues(plan, run.pipeline, settings.trust);
    await this.runner.checkServers(plan);
    if (!this.plans.has(plan.digest)) await keepPlan(store, run.pipeline, plan);
    this.plans.set(plan.digest, Promise.resolve(plan));
    return plan;
  }

  /**
   * Returns when every original is searchable or has a `reason`, and all other documents are deleted. `shouldPause`
   * ends it sooner.
   */
  async follow(originals: Original[], shouldPause: () => boolean): Promise<void> {
    const { options } = this;
    const known = await this.markGone(originals);
    await this.labels.catchUp(() => this.indexDue());

    const due = originals.filter(({ id }) => known.get(id) !== false);
    for (let first = 0; first < due.length && !shouldPause(); first += REGISTERED_AT_ONCE) {
      const some = due.slice(first, first + REGISTERED_AT_ONCE);
      const plan = await this.currentPlan();
      const records = await this.register(some, plan);
      this.copies = await this.catalog.countByContent([...records.values()].map(({ attrs }) => attrs.sha256));
      const read = async (original: Original): Promise<void> => {
        const record = records.get(original.id);
        if (record && !shouldPause()) await this.read(original, record, (await this.pinnedPlan(record)) ?? plan);
      };
      const concurrency = await this.runner.capacity();
      await pMap(
        some.filter(({ size }) => size <= SMALL_BYTES),
        read,
        { concurrency, signal: options.retryPolicy.signal },
      );
      for (const original of some.filter(({ size }) => size > SMALL_BYTES)) await read(original);
    }
    await this.indexing;
    await this.indexDue();
    if (due.length === 0 || !options.settings.rabbitmqUrl) return;
    // Clean up again: a worker may have stored a task payload just as the task was abandoned, or just before it died.
    await options.checkOwner();
    await options.store.removeAll(keys.tasks(options.run.pipeline));
  }

  /** Deletes all other documents, and reads none. */
  async dropAllBut(originals: Original[]): Promise<void> {
    // This comes first, since it needs no server. It also covers uploads that were removed before any run stored them.
    await this.labels.sweep();
    await this.markGone(originals);
    await this.indexDue({ file_state: "DELETED" });
  }

  /** Marks the source files that contain these documents for re-extraction. */
  async reopen(which: Filter<DocumentRecord>): Promise<void> {
    await this.takeRecords();
    await this.catalog.reopen({ ...which, pipeline: this.options.run.pipeline });
  }

  /** Marks for re-extraction the documents that went through another version of the workflow. */
  async reprocess(): Promise<void> {
    const plan = await this.currentPlan();
    await this.reopen({ "workflow.digest": { $ne: plan.digest } });
    if (redacts(plan)) await this.redactDeletedNames(plan);
  }

  /** How many documents have not gone through the current workflow, if that redacts. */
  async countUnredacted(): Promise<number> {
    const plan = await this.currentPlan();
    if (!redacts(plan)) return 0;
    return this.catalog.count({ pipeline: this.options.run.pipeline, "workflow.digest": { $ne: plan.digest } });
  }

  /** Makes this store the owner of the pipeline's records, whichever store was before. */
  async adopt(): Promise<void> {
    await this.catalog.recordLabelVersions(this.options.run.pipeline, undefined);
    await this.recordClaim();
  }

  announce(): Promise<Notice[]> {
    return unlessCancelled(this.options.retryPolicy.signal, this.announcer.flush());
  }

  async close(): Promise<void> {
    this.stopping.abort();
    await this.indexing?.catch(() => undefined);
    await unlessCancelled(this.options.retryPolicy.signal, this.announcer.close()).catch(() => undefined);
    await Promise.all([this.toolbox.close(), this.catalog.close(), this.index.close()]);
  }

  /** Marks the documents that have no original as deleted. Returns the catalog's `roots` from before. */
  private async markGone(originals: Original[]): Promise<Map<string, boolean>> {
    const { catalog, options } = this;
    await this.takeRecords();
    const known = await catalog.roots(options.run.pipeline);
    const live = new Set(originals.map(({ id }) => id));
    // A displaced run has a stale view of the commit log, and would mistake new documents for deleted ones.
    await options.checkOwner();
    await options.store.removeAll(keys.tasks(options.run.pipeline));
    const gone = [...known.keys()].filter((id) => !live.has(id));
    if (gone.length > 0) await this.labels.sweep();
    await catalog.markFilesDeleted(gone);
    return known;
  }

  private async takeRecords(): Promise<void> {
    await (this.prepared ??= this.catalog.prepare());
    await checkOwnRecords(this.catalog, this.options.store, this.options.run.pipeline);
    await this.recordClaim();
  }

  private recordClaim(): Promise<void> {
    const { run, claim } = this.options;
    return this.catalog.recordClaim(run.pipeline, { number: claim, run_id: run.run_id });
  }

  private async read(original: Original, record: DocumentRecord, plan: Plan): Promise<void> {
    const keep = keeperOf(record, plan, this.keeping, () => this.indexSoon());
    const named = withNamesOf(await original.describe(), record);
    try {
      await this.reader.read(named, await original.read(this.reader.maxBytes), plan, keep);
    } catch (error) {
      if (codeOf(error) !== "FILE_DIFFERS") throw error;
      await keep(
        {
          ...record,
          due: "index",
          revision: record.revision + 1,
          reason: {
            code: "ORIGINAL_DAMAGED",
            message: messageOf(error).replace(named.attrs.location, () => record.attrs.location),
          },
        },
        "",
      );
    }
  }

  /** Redacts the names in the state history of deleted documents, which cannot be read again. */
  private async redactDeletedNames(plan: Plan): Promise<void> {
    const redact = nameRedactorOf([plan], "unread");
    for await (const change of this.catalog.deletions(this.options.run.pipeline)) {
      const file_name = change.parent_id ? REMOVED_NAME : redact(change.file_name);
      const file_storage_path = shownAgain(change.file_storage_path, redact);
      const isSameKey = file_storage_path === change.file_storage_path;
      if (isSameKey && file_name === change.file_name) continue;
      const file_hdfs_path = isSameKey ? change.file_hdfs_path : undefined;
      await this.catalog.renameStates([change.document_id], { file_name, file_storage_path, file_hdfs_path });
    }
  }

  /** The workflow version that the document is pinned to. */
  private pinnedPlan({ pipeline, workflow }: DocumentRecord): Promise<Plan | undefined> {
    if (!this.plans.has(workflow!.digest))
      this.plans.set(workflow!.digest, keptPlan(this.options.store, pipeline, workflow!));
    return this.plans.get(workflow!.digest)!;
  }

  /** The records that are yet to be read, by id. Their names and labels are redacted as those of unread files. */
  private async register(originals: Original[], plan: Plan): Promise<Map<string, DocumentRecord>> {
    const { name, version, digest } = plan;
    const described = await pMap(originals, (original) => original.describe(), { concurrency: 8 });
    const redact = nameRedactorOf([plan], "unread");
    const labels = await this.labels.get(originals.map((original) => original.name));
    await this.catalog.register(
      described.map((record) =>
        this.labels.labelled(withRedactedNames(record, redact), labels.get(record.file_name), [plan]),
      ),
    );
    await this.options.checkOwner();
    const named = new Map(described.map((record) => [record._id, record]));
    await this.catalog.pin([...named.keys()], { name, version, digest });
    const records = new Map<string, DocumentRecord>();
    for await (const stored of this.catalog.find({ root: { $in: [...named.keys()] }, due: "extract" })) {
      const some = await pMap(stored, (record) => this.renamed(record, named.get(record._id)!, labels, plan), {
        concurrency: 8,
      });
      await this.announcer.add(some);
      for (const record of some) records.set(record._id, record);
    }
    return records;
  }

  /**
   * Redacts a stored record's names and labels afresh, since a record that is read again may have got them under
   * another workflow.
   */
  private async renamed(
    stored: DocumentRecord,
    named: DocumentRecord,
    labels: Map<string, FileLabels>,
    current: Plan,
  ): Promise<DocumentRecord> {
    const plan = (await this.pinnedPlan(stored)) ?? current;
    const shown = withRedactedNames(named, nameRedactorOf([plan], "unread"));
    const record = this.labels.labelled(withNamesOf(shown, stored), labels.get(named.file_name), [plan, current]);
    if (shown.file_name === stored.file_name && hasSameLabels(record, stored)) return stored;
    await this.catalog.renameStates([record._id], stateNamesOf(record));
    await this.catalog.renameRecord(record);
    return record;
  }

  /** Indexing goes on beside extraction. A failure stays in `indexing`, and is thrown at the end. */
  private indexSoon(): void {
    if (this.indexing || this.stopping.signal.aborted || Date.now() - this.indexedAt < INDEX_EVERY_MS) return;
    this.indexing = this.indexDue().then(() => {
      this.indexing = undefined;
      this.indexedAt = Date.now();
    });
    this.indexing.catch(() => undefined);
  }

  private async indexDue(which: Filter<DocumentRecord> = {}): Promise<void> {
    const { catalog, index } = this;
    const { store, run } = this.options;
    const parts = { catalog, index, store };
    // An index that was lost, or that has an earlier format, is filled again.
    await index.ensure((name) => fillIndex(parts, name));
    const filter: Filter<DocumentRecord> = { ...which, pipeline: run.pipeline, due: { $in: ["index", "reindex"] } };
    for await (const due of catalog.find(filter, true)) {
      const records = await indexRecords(due, parts);
      await index.refresh();
      for (const record of records)
        if (record.file_state === "DELETED" && !record.parent) await removeTexts(store, record);
      // New labels are neither announced nor counted, unless the index now refuses the document.
      const changed = records.filter((record, i) => record.due === "index" || record.file_state !== due[i]!.file_state);
      await this.announcer.add(changed);
      await catalog.markIndexed(records);
      if (changed.length > 0) this.options.onIndexed(changed);
    }
  }
}
