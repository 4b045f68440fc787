import { posix } from "node:path";
import type { Stats } from "ssh2";
import { Secrets } from "../../clients/secrets.js";
import { Sftp, type SftpLogin } from "../../clients/sftp.js";
import { sha256Of } from "../../formats/content.js";
import { localInput } from "../../formats/local-input.js";
import { Dataset } from "../../formats/partitions.js";
import { readRecords } from "../../formats/read.js";
import type { Input } from "../../formats/read-context.js";
import { withScratchPath } from "../../lib/scratch-file.js";
import { HarvesterError, StoreError, toProblem } from "../../lib/problem.js";
import { millisecondsOf } from "../../lib/units.js";
import { plural } from "../../lib/words.js";
import { DEFAULT_SETTLE, type SftpSource } from "../../schema/sources/sftp.js";
import type { Failure, HandlerContext, PollEnd, SourceFile } from "../handler.js";
import { namesInNotice } from "../names-in-notice.js";
import { numbered } from "../numbered-name.js";
import { ticks } from "../polling.js";
import { isWriterMarker } from "../writer-markers.js";
import { deliveryName, keptName, type Known, lastDeliveryName } from "./names.js";

/** A remote file as a listing showed it. Its name is relative to the source's directory. */
interface Remote {
  name: string;
  version: string;
  modifiedAt: string;
}

/** Hidden files, and the temporary names that programs use while they are still writing. */
const UNFINISHED = /^\.|^~\$|\.(part|partial|filepart|tmp|temp|crdownload)$/i;

/** Yields every new or changed file in the folder that is no longer being written. */
export async function* sftpFiles(context: HandlerContext): AsyncGenerator<SourceFile | Failure | PollEnd> {
  const source = context.config.source as SftpSource;
  const login = await loginOf(source, new Secrets(context.settings));
  const isPolling = source.mode === "polling" && !context.isReadOnly;
  /** The version last tried, by file name. A failed file is not retried until it changes, or until the next run. */
  const tried = new Map<string, string>();
  /** The name that a file was last read under, where that is not its own. */
  const renamed = new Map<string, string>();
  /** The links that a notice has named. */
  const knownLinks = new Set<string>();
  for await (const _tick of isPolling ? ticks(source, context, "the folder was not read") : [0]) {
    let sftp: Sftp | undefined;
    try {
      sftp = await Sftp.connect(login, context.signal, context.settings.trust?.allowHosts);
      yield* new Visit(sftp, source, context, tried, renamed, knownLinks).run();
    } catch (error) {
      if (!isPolling || error instanceof StoreError || context.signal.aborted) throw error;
      yield { error: toProblem(error) };
      yield { isPollEnd: true };
    } finally {
      sftp?.close();
    }
  }
}

async function loginOf(
  { host, port = 22, username, password, private_key, passphrase, host_key }: SftpSource,
  secrets: Secrets,
): Promise<SftpLogin> {
  return {
    host,
    port,
    hostKey: host_key,
    username: secrets.fill(username),
    password: password && secrets.fill(password),
    privateKey: private_key && (await secrets.pem(private_key, "source.private_key")),
    passphrase: passphrase && secrets.fill(passphrase),
  };
}

/** One poll of the folder. */
class Visit {
  private readonly moveTo: string;
  /** Where files are moved to, now or under an earlier config. */
  private readonly archives = new Set<string>();
  /** The symbolic links to folders, and those to nothing, that this poll is the first to find. */
  private readonly newLinks = { toFolders: [] as string[], broken: [] as string[] };
  /** The files downloaded in this poll, by the name that each is stored under. */
  private readonly fetched = new Map<string, Remote>();
  private readonly known: Known;

  constructor(
    private readonly sftp: Sftp,
    private readonly source: SftpSource,
    private readonly context: HandlerContext,
    private readonly tried: Map<string, string>,
    private readonly renamed: Map<string, string>,
    private readonly knownLinks: Set<string>,
  ) {
    const { directory, move_to = "harvested" } = source;
    this.moveTo = posix.join(move_to.startsWith("/") ? "" : directory, move_to, ".");
    this.known = { stored: context.stored, taken: this.fetched, pathOf: (name) => this.pathOf({ name }) };
    if (source.after === "move") this.archives.add(this.moveTo);
    for (const { moved_to } of context.stored.values()) if (moved_to !== undefined) this.archives.add(moved_to);
  }

  async *run(): AsyncGenerator<SourceFile | Failure | PollEnd> {
    const { context, source, tried } = this;
    const listed = await this.list("");
    this.tellOfLinks();
    const dataset = new Dataset(listed.map(({ name }) => name));
    // A file that is to be moved or deleted is always downloaded first: size and time do not prove that its bytes are
    // stored.
    const isDone = (file: Remote): boolean => {
      const kept = this.keptName(file);
      return tried.get(file.name) === file.version || (kept !== undefined && context.isHarvested(kept, file.version));
    };
    const due = listed.filter((file) => !isDone(file));
    if (due.length > 0) await context.clock.sleep(millisecondsOf(source.settle ?? DEFAULT_SETTLE), context.signal);
    for (const file of due) {
      try {
        yield* withScratchPath((copy) => this.fetch(file, copy, dataset));
      } catch (error) {
        context.signal.throwIfAborted();
        // One file that cannot be read holds up no other, unless it is the connection that has failed.
        if (
          !(error instanceof HarvesterError) ||
          error instanceof StoreError ||
          !(await this.sftp.stat(source.directory))
        )
          throw error;
        tried.set(file.name, file.version);
        yield { error: toProblem(error, file.name) };
      }
    }
    yield { isPollEnd: true, present: listed.flatMap(({ name }) => [name, this.renamed.get(name) ?? name]) };
    if (!this.clears || context.isReadOnly || this.fetched.size === 0) return;
    const withMembers = new Set([...context.stored.values()].map(({ archive }) => archive));
    for (const [name, file] of this.fetched) {
      if (!context.isHarvested(name, file.version)) continue;
      // An archive of which nothing was taken stays, like any other file that is left out.
      if (context.stored.get(name)?.is_archive && !withMembers.has(name)) continue;
      tried.delete(file.name);
      this.renamed.delete(file.name);
      if (await this.isUnchanged(file)) await this.clear(file);
    }
  }

  private get clears(): boolean {
    return (this.source.after ?? "keep") !== "keep";
  }

  private async *fetch(file: Remote, copy: string, dataset: Dataset): AsyncGenerator<SourceFile> {
    if (file.name.includes("\ufffd") && !(await this.sftp.stat(this.pathOf(file)))) {
      throw new HarvesterError("NAME_INVALID", "its name is not UTF-8", "Rename it on the server.");
    }
    const isAtRest =
      (await this.isUnchanged(file)) &&
      (await this.sftp.download(this.pathOf(file), copy).then(() => this.isUnchanged(file)));
    if (!isAtRest)
      return this.context.notify({
        code: "FILE_STILL_WRITTEN",
        message: `${file.name} is still changing, and is left for later.`,
        source: file.name,
      });
    const local = await localInput(copy);
    const content = await sha256Of(local.bytes());
    const earlierName = this.keptName(file) ?? (await this.correctedName(file, local));
    const input = { ...local, name: earlierName ?? deliveryName(file.name, content, this.known) };
    if (!this.clears && input.name !== file.name && !this.context.stored.has(input.name))
      this.context.notify({
        code: "NAME_TAKEN",
        message: `${file.name} is stored as ${input.name}, since a file from another directory, or one that was moved or deleted, has its name.`,
        source: file.name,
      });
    this.tried.set(file.name, file.version);
    this.fetched.set(input.name, file);
    if (input.name === file.name) this.renamed.delete(file.name);
    else this.renamed.set(file.name, input.name);
    yield {
      name: input.name,
      nameAtSource: file.name,
      version: file.version,
      modifiedAt: file.modifiedAt,
      input,
      whereabouts: {
        kept_at: this.clears ? undefined : this.pathOf(file),
        ...(this.source.after === "move" && { moved_to: this.moveTo }),
      },
      sha256: () => Promise.resolve(content),
      records: (readContext) => readRecords(input, readContext, dataset),
      progress: () => ({ bytes_done: input.size }),
    };
  }

  /**
   * An archive that was stored only in part has stayed on the server. A file in its place is its correction, and no
   * other delivery, if it has every member that was stored.
   */
  private async correctedName(file: Remote, input: Input): Promise<string | undefined> {
    const { stored, signal } = this.context;
    const name = lastDeliveryName(file.name, this.known);
    const earlier = stored.get(name);
    const isUnfinished = earlier?.is_archive && earlier.version === "";
    if (!this.clears || !isUnfinished || this.fetched.has(name)) return undefined;
    const members = [...stored.values()].filter(({ archive, deleted }) => archive === name && !deleted);
    const { hasMembers } = await import("../archives/versions.js");
    return (await hasMembers(input, members, signal)) ? name : undefined;
  }

  private async list(below: string): Promise<Remote[]> {
    const { sftp, source } = this;
    const found: Remote[][] = [];
    for (const { filename, attrs } of await sftp.list(posix.join(source.directory, below))) {
      const name = below + filename;
      const path = this.pathOf({ name });
      if (UNFINISHED.test(filename)) continue;
      if (isWriterMarker(attrs.isDirectory() ? `${name}/` : name, this.context.config)) continue;
      if (attrs.isDirectory() && source.recursive && !this.archives.has(path)) found.push(await this.list(`${name}/`));
      const stats = attrs.isSymbolicLink() ? await sftp.stat(path) : attrs;
      if (attrs.isSymbolicLink()) this.noteLink(name, stats);
      // A backup beside the files that `*.csv` is for must not be stored again, moved or deleted.
      if (stats?.isFile() && this.context.isSelected?.(name, false))
        found.push([{ name, version: versionOf(stats), modifiedAt: new Date(1000 * stats.mtime).toISOString() }]);
    }
    return found.flat().sort((a, b) => (a.name < b.name ? -1 : 1));
  }

  /** A link to a folder is not followed. It could form a cycle, give a file two names, or let `after` act elsewhere. */
  private noteLink(name: string, target: Stats | undefined): void {
    const { knownLinks, newLinks } = this;
    if (target?.isFile() || knownLinks.has(name)) return;
    if (!target) newLinks.broken.push(name);
    else if (target.isDirectory() && this.source.recursive && !this.archives.has(this.pathOf({ name })))
      newLinks.toFolders.push(name);
  }

  private tellOfLinks(): void {
    const { toFolders, broken } = this.newLinks;
    this.tellOf(toFolders, "linked folder", "To read one, make it the source.directory of a pipeline.");
    this.tellOf(broken, "broken link", "The server shows nothing where such a link leads.");
  }

  private tellOf(links: string[], noun: string, advice: string): void {
    const { config, notify } = this.context;
    if (links.length === 0) return;
    for (const name of links) this.knownLinks.add(name);
    const message = `${plural(links.length, noun)} not read${namesInNotice(links.sort(), config)}. ${advice}`;
    notify({ code: "LINKS_NOT_FOLLOWED", message });
  }

  private keptName({ name }: Remote): string | undefined {
    return this.clears ? undefined : keptName(name, this.known);
  }

  private async isUnchanged(file: Remote): Promise<boolean> {
    const stats = await this.sftp.stat(this.pathOf(file));
    return stats !== undefined && versionOf(stats) === file.version;
  }

  private async clear(file: Remote): Promise<void> {
    const { sftp } = this;
    if (this.source.after === "delete") return sftp.remove(this.pathOf(file));
    const target = (number: number): string => posix.join(this.moveTo, numbered(file.name, number));
    let number = 1;
    while (await sftp.stat(target(number))) number++;
    await sftp.makeFolders(posix.dirname(target(number)));
    await sftp.rename(this.pathOf(file), target(number));
  }

  private pathOf({ name }: Pick<Remote, "name">): string {
    return posix.join(this.source.directory, name);
  }
}

function versionOf({ size, mtime }: Stats): string {
  return `${size}-${mtime}`;
}
