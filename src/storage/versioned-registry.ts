import { digest } from "../lib/digest.js";
import { HarvesterError } from "../lib/problem.js";
import { type Expression, NAME, type Tag, type Workflow } from "../schema/documents/workflow.js";
import { keys } from "./keys.js";
import { encodeRecord, getRecord } from "./records.js";
import type { ObjectStore } from "./stores/store.js";

export interface RegistryEntry {
  workflow: Workflow;
  expression: Expression;
  tag: Tag;
}

export type Kind = keyof RegistryEntry;

export interface Version<T> {
  name: string;
  version: number;
  stored_at: string;
  value: T;
}

/**
 * A versioned registry of the workflows, expressions or tags that all pipelines share. Each change, even a delete, is a
 * new create-only version.
 */
export class VersionedRegistry<K extends Kind> {
  constructor(
    private readonly store: ObjectStore,
    private readonly kind: K,
    /** Is awaited before a new version is stored. That of a delete has no `value`. */
    private readonly beforeChange?: (next: Version<RegistryEntry[K] | undefined>) => Promise<void>,
  ) {}

  async list(): Promise<Version<RegistryEntry[K]>[]> {
    const found = [];
    for (const name of await this.store.folders(keys.shelf(this.kind))) found.push(await this.get(name));
    return found.filter((one) => one !== undefined);
  }

  /** Default: the latest version. */
  async get(name: string, version?: number): Promise<Version<RegistryEntry[K]> | undefined> {
    const found = await getRecord<Version<RegistryEntry[K]>>(
      this.store,
      this.keyOf(name, version ?? (await this.latest(name))),
    );
    return found?.value && found;
  }

  async require(name: string, version?: number): Promise<Version<RegistryEntry[K]>> {
    const { kind } = this;
    const found = await this.get(name, version);
    if (found) return found;
    const which = version === undefined ? "" : ` in version ${version}`;
    throw new HarvesterError(
      `${kind.toUpperCase()}_UNKNOWN`,
      `There is no ${kind} ${name}${which}`,
      `Store it with \`harvester ${kind} put\`, or PUT /v1/${kind}s/${name}.`,
    );
  }

  /**
   * Stores the result of `change` as a new version, unless it equals the current one. Undefined deletes the entry.
   * `change` is called again if another process wrote that version first.
   */
  async update(
    name: string,
    change: (current?: RegistryEntry[K], version?: number) => RegistryEntry[K] | undefined,
  ): Promise<Version<RegistryEntry[K]>> {
    await this.store.prepare();
    for (;;) {
      const latest = await this.latest(name);
      const current = await this.get(name, latest);
      const value = change(current?.value, current?.version);
      if (current && digest([current.value]) === digest([value])) return current;
      const next = { name, version: latest + 1, stored_at: new Date().toISOString(), value: value! };
      await this.beforeChange?.(next);
      if (await this.store.create(this.keyOf(name, next.version), encodeRecord(next))) return next;
    }
  }

  private async latest(name: string): Promise<number> {
    const versions = await this.store.names(this.keyOf(name, 0).replace(/[^/]*$/, ""), "", Infinity);
    return Number.parseInt(versions.at(-1) ?? "0", 10);
  }

  private keyOf(name: string, version: number): string {
    if (NAME.test(name)) return keys.shelved(this.kind, name, version);
    throw new HarvesterError(
      "NAME_INVALID",
      `That is not the name of a ${this.kind}`,
      "Use up to 100 letters, digits, - and _.",
    );
  }
}
