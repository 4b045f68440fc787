import pMap from "p-map";
import { digest } from "../../lib/digest.js";
import type { Catalog } from "../catalog/catalog.js";
import { type FileLabels, LabelStore, type Shard, SHARDS_AT_ONCE } from "../catalog/label-store.js";
import type { DocumentRecord } from "../catalog/record.js";
import { redactedLabels } from "../redaction/labels.js";
import { nameRedactorOf, type Redact } from "../redaction/names.js";
import type { Plan } from "../workflow/plan.js";
import { isNameInUse, type PipelineFiles } from "./labelling.js";
import { documentIdOf } from "./sources.js";

interface LabelFollowerParts {
  catalog: Catalog;
  /** Throws once another run has taken over. */
  checkOwner: () => Promise<void>;
  /** The pipeline's workflow as it is now. */
  currentPlans(): Promise<Plan[]>;
  pinnedPlan(record: DocumentRecord): Promise<Plan | undefined>;
}

/** Keeps the labels in MongoDB in step with those in the store. MongoDB notes which version of each shard it has. */
export class LabelFollower {
  private readonly labels: LabelStore;
  private readonly redactors = new Map<string, Redact>();

  constructor(
    private readonly files: Omit<PipelineFiles, "sources"> & { sources(): PipelineFiles["sources"] },
    private readonly parts: LabelFollowerParts,
  ) {
    this.labels = new LabelStore(files.store, files.pipeline);
  }

  /** The stored labels of those files that have some. */
  get(names: string[]): Promise<Map<string, FileLabels>> {
    return this.labels.get(names);
  }

  /**
   * Gives a source file's record its labels and its own time. Labels change without the file being read, so they are
   * redacted as the names of unread files are.
   */
  labelled(record: DocumentRecord, labels: FileLabels | undefined, plans: Plan[]): DocumentRecord {
    const { modified } = labels ?? {};
    const modified_at = modified?.sha256 === record.attrs.sha256 ? new Date(modified.at) : record.attrs.modified_at;
    return {
      ...record,
      ...redactedLabels(labels ?? {}, this.redactorOf(plans)),
      attrs: { ...record.attrs, modified_at },
    };
  }

  /** Drops the labels of all files that are gone. */
  async sweep(): Promise<void> {
    await pMap((await this.labels.versions()).keys(), (shard) => this.sweepShard(shard), {
      concurrency: SHARDS_AT_ONCE,
    });
  }

  /**
   * Brings every edit since the last call to the records, which are then due for the index. `indexDue` is called before
   * a record changes that awaits the index, since the id of its announcement holds its revision.
   */
  async catchUp(indexDue: () => Promise<void>): Promise<void> {
    const { catalog, checkOwner } = this.parts;
    const { pipeline } = this.files;
    const had = (await catalog.lastClaim(pipeline))?.label_versions;
    const versions = await this.labels.versions();
    if (had && digest(had) === digest(Object.fromEntries(versions))) return;
    // If nothing is known of the records' labels, they may have some that the store lacks.
    const all = had ? [] : [...this.files.sources().values()];
    const edited = new Map<string, FileLabels>(all.map(({ name }) => [name, {}]));
    const readEdits = async ([shard, listed]: [string, number]): Promise<void> => {
      const seen = had?.[shard] ?? 0;
      if (listed === seen) return;
      const { version, entries } = await this.sweepShard(shard);
      versions.set(shard, version);
      for (const { name, labels, changed_in } of entries.values()) if (changed_in > seen) edited.set(name, labels);
    };
    await pMap([...versions], readEdits, { concurrency: SHARDS_AT_ONCE });
    await this.apply(edited, indexDue);
    await checkOwner();
    await catalog.recordLabelVersions(pipeline, Object.fromEntries(versions));
  }

  private async sweepShard(shard: string): Promise<Shard> {
    const files = { ...this.files, sources: this.files.sources() };
    const unstored = [...(await this.labels.read(shard)).entries.keys()].filter(
      (name) => !files.sources.get(name)?.files.length,
    );
    return this.labels.updateShard(
      shard,
      unstored,
      async (name, current) => ((await isNameInUse(files, name)) ? current : undefined),
      { guard: this.parts.checkOwner },
    );
  }

  /** A file that is yet to be read is left out: it gets its labels when it is read. */
  private async apply(edited: Map<string, FileLabels>, indexDue: () => Promise<void>): Promise<void> {
    const { parts, files } = this;
    const { catalog } = parts;
    const byId = new Map<string, FileLabels>();
    for (const [name, labels] of edited) {
      const source = files.sources().get(name);
      const id = source && documentIdOf(files.pipeline, source);
      if (id !== undefined) byId.set(id, labels);
    }
    let current: Plan[] | undefined;
    for await (const records of catalog.withIds([...byId.keys()])) {
      const changes: { before: DocumentRecord; after: DocumentRecord }[] = [];
      for (const before of records.filter(({ due }) => due !== "extract")) {
        current ??= await parts.currentPlans();
        const pinned = before.workflow && (await parts.pinnedPlan(before));
        const after = this.labelled(before, byId.get(before._id), pinned ? [pinned, ...current] : current);
        if (!hasSameLabels(before, after)) changes.push({ before, after });
      }
      if (changes.length === 0) continue;
      if (await catalog.get({ pipeline: files.pipeline, due: "index" })) await indexDue();
      await parts.checkOwner();
      await catalog.relabel(changes);
    }
  }

  private redactorOf(plans: Plan[]): Redact {
    const distinct = new Map(plans.map((plan) => [plan.digest, plan]));
    const key = [...distinct.keys()].join();
    if (!this.redactors.has(key)) this.redactors.set(key, nameRedactorOf([...distinct.values()], "unread"));
    return this.redactors.get(key)!;
  }
}

export function hasSameLabels(a: DocumentRecord, b: DocumentRecord): boolean {
  const digestOf = ({ tags, user_fields, attrs }: DocumentRecord): string =>
    digest([tags, user_fields, attrs.modified_at]);
  return digestOf(a) === digestOf(b);
}
