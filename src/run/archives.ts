import type { ArchiveEnd, ArchiveListing, ArchiveStart, HandlerContext } from "../handlers/handler.js";
import { plural, quoteAll } from "../lib/words.js";
import { type Change, type SourceRecord, storedFilesOf } from "../schema/stored/log.js";
import { noCounts } from "../schema/stored/receipt.js";
import { foldersOf } from "../storage/log/key-allocator.js";
import type { SourceIndex } from "../storage/log/source-index.js";
import type { Outcome } from "./batch.js";
import { takeFromSource } from "./taking-out.js";

const NAMES_SHOWN = 5;

/**
 * The changes that keep the log's account of ZIP archives. An archive has a record with no output. That record has no
 * version from the moment a new version is opened until all its members are committed, so a run that dies or fails in
 * between leaves the archive due, and a source does not move or delete it.
 */
export class Archives {
  /** The records that the open archives will have once they are complete. */
  private readonly open = new Map<string, SourceRecord>();
  private ended: ArchiveEnd["archiveEnd"][] = [];
  /** The members from before this poll, under each archive or folder that they lie in. */
  private membersIn?: Map<string, string[]>;

  constructor(
    private readonly sources: () => SourceIndex,
    private readonly fingerprint: string,
  ) {}

  get hasEnded(): boolean {
    return this.ended.length > 0;
  }

  /** Takes away the output of a plain file that had the archive's name. */
  start({ archiveStart }: ArchiveStart): Change {
    const record: SourceRecord = {
      ...archiveStart,
      config: this.fingerprint,
      is_archive: true,
      files: [],
      rejects: [],
    };
    this.open.set(record.name, record);
    const earlier = this.sources().get(record.name);
    return changeOf({ ...record, version: "" }, earlier ? storedFilesOf(earlier).map(({ key }) => key) : []);
  }

  /** Retires the stored members that an archive now lacks. An archive among its files has a listing of its own. */
  list({ archiveListing: { name, names } }: ArchiveListing): Outcome {
    const present = new Set(names);
    const isPresent = (member: string): boolean => [member, ...foldersOf(member)].some((one) => present.has(one));
    const lacking = this.storedIn(name).filter((member) => !isPresent(member));
    // An inner archive may have been a plain member before.
    return this.retire(name, this.open.has(name) ? lacking : [name, ...lacking]);
  }

  /** Retires the members of an archive whose name a plain file has taken. */
  supersede({ name, archive }: SourceRecord): Outcome {
    const mayHaveMembers = archive !== undefined || this.sources().get(name)?.is_archive;
    return this.retire(name, mayHaveMembers ? this.storedIn(name) : []);
  }

  end({ archiveEnd }: ArchiveEnd): void {
    this.ended.push(archiveEnd);
  }

  /** Gives their versions to the archives whose members are all committed, and ends the poll. */
  complete(isHarvested: HandlerContext["isHarvested"]): Change[] {
    const whole = this.ended.filter(({ members }) => members.every(({ name, version }) => isHarvested(name, version)));
    const changes = whole.map(({ name }) => changeOf(this.open.get(name)!, []));
    this.open.clear();
    this.ended = [];
    this.membersIn = undefined;
    return changes;
  }

  private retire(archive: string, names: string[]): Outcome {
    // A member that was removed keeps its version, which keeps it from returning.
    const isLive = (source: SourceRecord): boolean => !source.deleted || storedFilesOf(source).length > 0;
    const live = names.flatMap((name) => this.sources().get(name) ?? []).filter(isLive);
    if (live.length === 0) return {};
    const retired = live.map((source) => takeFromSource(source, undefined, { isUploadGone: true }));
    const shown = quoteAll(
      live.map(({ name }) => name),
      NAMES_SHOWN,
    );
    const message = `${archive}: It no longer has ${plural(live.length, "member")}, whose output is removed: ${shown}.`;
    return { retired, notices: [{ code: "MEMBERS_RETIRED", message, source: archive }] };
  }

  private storedIn(archive: string): string[] {
    this.membersIn ??= membersByFolder(this.sources());
    return this.membersIn.get(archive) ?? [];
  }
}

function membersByFolder(sources: SourceIndex): Map<string, string[]> {
  const members = new Map<string, string[]>();
  for (const { name, archive } of sources.values()) {
    if (archive === undefined) continue;
    for (const folder of foldersOf(name).filter(({ length }) => length >= archive.length)) {
      if (!members.has(folder)) members.set(folder, []);
      members.get(folder)!.push(name);
    }
  }
  return members;
}

function changeOf(source: SourceRecord, replaces: string[]): Change {
  return { source, files: [], rejects: [], replaces, counts: noCounts() };
}
