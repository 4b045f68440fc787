import type { Context } from "../../clients/session/context.js";
import type { Handler } from "../../handlers/handler.js";
import { fromInvalid } from "../../handlers/span.js";
import { HarvesterError, type Problem } from "../../lib/problem.js";
import { plural, quoteAll } from "../../lib/words.js";
import { isTakenOut } from "../../lifecycle/removed.js";
import { ReplacePolicy } from "../../run/replace-policy.js";
import type { Session } from "../../run/session.js";
import { SideHarvest } from "../../run/side-harvest.js";
import { SideTrack } from "../../run/side-track.js";
import type { Engine } from "../../run/stage-source.js";
import type { Config } from "../../schema/config/config.js";
import type { OperationOf } from "../../schema/lifecycle/operations.js";
import { recordsIn } from "../../schema/stored/counts.js";
import {
  type Change,
  type SourceRecord,
  type StagedFile,
  type StagedPart,
  storedFilesOf,
} from "../../schema/stored/log.js";
import type { FileChange, FilesProgress } from "../../schema/stored/side-track.js";
import { withSteps } from "../../steps/with-steps.js";
import type { CommitLog } from "../../storage/log/commit-log.js";
import { loadSources } from "../../storage/log/stored-files.js";
import { openConverter, withDocuments } from "../harvest-source.js";
import { fileRemoval, type Outlook, type RebuildOptions, streamRemoval, swap, wouldLose } from "./swap.js";

const NAMES_SHOWN = 5;

/** `gone` are the files that have output, and that the source no longer lists. */
export async function outlookOfFiles(
  handler: Handler,
  config: Config,
  log: CommitLog,
  context: Context,
  { from }: RebuildOptions,
): Promise<Outlook & { gone: SourceRecord[] }> {
  if (from !== undefined) throw fromInvalid(from, "none: a rebuild reads every file");
  const stored = await loadSources(log);
  const listed = new Set<string>();
  const isHarvested = (name: string): boolean => Boolean(listed.add(name));
  // A handler asks about each file that it knows before it yields any.
  for await (const _item of handler({
    ...context,
    config,
    stored,
    isHarvested,
    isReadOnly: true,
    notify: () => undefined,
  }))
    break;
  const gone = withOutput(log).filter(({ name, archive }) => !listed.has(archive ?? name));
  const outlook = { description: "every file", gone };
  const ofStream = log.state.feed?.totals.records ?? 0;
  if (ofStream > 0) return { ...outlook, loss: `the pipeline holds ${plural(ofStream, "record")} of another source` };
  if (gone.length === 0) return outlook;
  // Outside a run, nothing can redact the names of documents.
  const names = config.documents
    ? ""
    : `: ${quoteAll(
        gone.map(({ name }) => name),
        NAMES_SHOWN,
      )}`;
  return { ...outlook, loss: `the source no longer has ${gone.length} of the stored files${names}` };
}

export function rebuildFiles(
  handler: Handler,
  config: Config,
  session: Session,
  operation: OperationOf<"rebuild">,
): Promise<void> {
  const { log } = session.writer;
  async function rebuildOn(track: SideTrack<FilesProgress>, engine: Engine): Promise<void> {
    const { gone: unlisted, loss: foreseen } = await outlookOfFiles(handler, config, log, session, operation);
    if (foreseen && !operation.allow_loss) throw wouldLose(foreseen);
    const { changes, errors } = await new SideHarvest(track, engine).run(handler, openConverter);

    // Only reading an archive shows which of its members are gone. One with a member that failed has no version.
    const isLacking = ({ name, archive }: SourceRecord): boolean =>
      archive !== undefined && !changes.has(name) && Boolean(changes.get(archive)?.source.version);
    const lacking = withOutput(log).filter(isLacking);
    const gone = [...unlisted, ...lacking];
    const goneNames = new Set(gone.map(({ name }) => name));
    const expected = withOutput(log).filter(({ name }) => !goneNames.has(name));
    const shown = (name: string): string => session.documents.names?.name(name) ?? name;
    const unread = expected.find(({ name }) => !changes.has(name));
    if (unread) throw incomplete(shown(unread.name), errors, unread.archive);
    const shorter = expected.find((source) => changes.get(source.name)!.counts.read < recordsIn(storedFilesOf(source)));
    const loss =
      foreseen ??
      (lacking[0] && `its archive no longer gives ${shown(lacking[0].name)}`) ??
      (shorter && `${shown(shorter.name)} now has fewer records than are stored of it`);
    if (loss && !operation.allow_loss) throw wouldLose(loss);

    const policy = new ReplacePolicy(engine);
    const swapped = gone.filter(({ name }) => !changes.has(name)).map(fileRemoval);
    for (const change of changes.values()) swapped.push(replacement(change, policy));
    const all = log.state.feed ? [await streamRemoval(log, config.id)] : [];
    for (const change of swapped) all.push((await session.documents.names?.outcome({ change }))?.change ?? change);
    const content = { changes: all, errors, lessons: track.progress?.inference, facts: { range: null } };
    await swap(track, config, session, content, loss);
  }
  return withSteps(config, session, (steps) =>
    withDocuments(config, session, async (documents) => {
      await documents?.takeRequests();
      await documents?.checkWorkflow();
      await SideTrack.run<FilesProgress>(config, session, operation, (track) =>
        rebuildOn(track, { config, session, steps }),
      );
    }),
  );
}

function withOutput({ state }: CommitLog): SourceRecord[] {
  return [...state.sources.values()].filter((source) => !isTakenOut(source) && storedFilesOf(source).length > 0);
}

/** Gives a file's staged output its real keys. */
function replacement({ source, files, rejects, counts, schema }: FileChange, policy: ReplacePolicy): Change {
  const { files: _files, rejects: _rejects, table, deleted, ...identity } = source;
  const unnamed = ({ key, ...part }: StagedFile): StagedPart => part;
  const staged = { parts: files.map(unnamed), rejects: rejects.map(unnamed), counts, schema };
  return { ...policy.replace(identity, staged, table), reason: "rebuilt" };
}

function incomplete(name: string, errors: Problem[], archive?: string): HarvesterError {
  const isOfArchive = ({ source }: Problem): boolean => archive !== undefined && `${source}/`.startsWith(`${archive}/`);
  const error = errors.find(({ source }) => source === name) ?? errors.find(isOfArchive);
  return new HarvesterError(
    "READ_INCOMPLETE",
    `Nothing was changed, since a stored file could not be read again. ${error?.message ?? `${name} was changed or removed meanwhile`}`,
    error?.hint ?? "Rebuild again once it is at rest.",
  );
}
