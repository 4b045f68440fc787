import { digest } from "../lib/digest.js";
import { codeOf, StoreError } from "../lib/problem.js";
import { isStillStaged } from "../outputs/staging.js";
import type { Config } from "../schema/config/config.js";
import { masked } from "../schema/config/masking.js";
import { type CommitContent, type Pending, stagedPartsOf } from "../schema/stored/log.js";
import { widen } from "../schema/stored/record-schema.js";
import { SIDE_TRACK, type SideOperation, type StoredSideTrack } from "../schema/stored/side-track.js";
import type { CommitLog } from "../storage/log/commit-log.js";
import { outputFingerprint } from "./fingerprint.js";
import type { Session } from "./session.js";

type Staging = Pick<Pending, "parts" | "rejects" | "memos" | "schema">;

/** After these, reading on would not help, so what is staged is given up. */
const FINAL_ERRORS = ["REBUILD_WOULD_LOSE", "READ_INCOMPLETE"];

/**
 * The work of a back-fill or a rebuild. It stays staged, kept by `pending` entries, until one commit stores all of it.
 * Until then the pipeline's output and position do not change, so giving it up is always safe.
 */
export class SideTrack<Progress> {
  /** A digest of all that the staged parts depend on. */
  readonly basis: string;
  progress?: Progress;

  private constructor(
    private readonly config: Config,
    private readonly session: Session,
    private readonly operation: SideOperation,
  ) {
    const { volume } = session.writer.state;
    // A commit that has changed the output meanwhile, such as an erase, may have taken out what these parts hold.
    this.basis = digest([operation, configDigestOf(config), volume.at(-1)?.commit]);
  }

  /** Runs `work` on the track that an earlier run left for this operation, or else on a new one. */
  static async run<Progress>(
    config: Config,
    session: Session,
    operation: SideOperation,
    work: (track: SideTrack<Progress>) => Promise<void>,
  ): Promise<void> {
    const track = new SideTrack<Progress>(config, session, operation);
    await session.batch.commit();
    await track.open();
    try {
      await work(track);
    } catch (error) {
      if (session.writer.canAppend && !(error instanceof StoreError)) await track.stop(error);
      throw error;
    }
  }

  get staged(): Staging & Required<Pick<Staging, "memos">> {
    const { parts, rejects, memos = [], schema } = this.session.writer.state.pending.get(SIDE_TRACK)!;
    return { parts, rejects, memos, schema };
  }

  async add(staging: Staging, progress: Progress): Promise<void> {
    this.progress = progress;
    const { parts, schema: earlier = parts.length === 0 ? {} : undefined } = this.staged;
    const schema = earlier && staging.schema && widen(earlier, staging.schema);
    await this.keep({ ...staging, schema }, true);
  }

  /** Stores the track's work. Other pending parts are released too, since the track may have used them. */
  commit(content: Partial<CommitContent>): Promise<void> {
    const { batch, writer } = this.session;
    return batch.commitAlone({ ...content, releases: [...writer.state.pending.keys()] });
  }

  private async open(): Promise<void> {
    const { store, writer } = this.session;
    const earlier = writer.state.pending.get(SIDE_TRACK);
    const continues = earlier?.basis === this.basis && (await isStillStaged(store, earlier));
    if (earlier && !continues) await dropSideTrack(this.session);
    if (continues) this.progress = sideTrackOf(writer.log)!.progress as Progress;
    await this.keep({ parts: [], rejects: [] }, continues);
  }

  private async stop(error: unknown): Promise<void> {
    const { pending } = this.session.writer.state;
    if (!pending.has(SIDE_TRACK)) return;
    const isEmpty = [...pending.values()].every((each) => stagedPartsOf(each).length === 0);
    if (isEmpty || FINAL_ERRORS.includes(codeOf(error) ?? "")) await dropSideTrack(this.session);
    else await this.keep({ parts: [], rejects: [] }, true, true);
  }

  private keep({ parts, rejects, memos = [], schema }: Staging, continues: boolean, is_stopped?: true): Promise<void> {
    const { operation, progress, basis } = this;
    const bookmark: StoredSideTrack = { operation, config: configDigestOf(this.config), is_stopped, progress };
    const resume = { bookmark, records: 0, rejects: 0 };
    return this.session.writer.keep(
      { source: SIDE_TRACK, basis, parts, rejects, memos, schema, read: 0, resume },
      continues,
    );
  }
}

export function sideTrackOf({ state, cover }: CommitLog): StoredSideTrack | undefined {
  return cover.unseal(state.pending.get(SIDE_TRACK)?.resume.bookmark) as StoredSideTrack | undefined;
}

export async function dropSideTrack({ batch, writer }: Session): Promise<void> {
  for (const name of writer.state.pending.keys()) batch.release(name);
  await batch.commit();
  await writer.discardLeftovers();
}

/** Covers what is read and how it is stored. A new credential or `max_requests` leaves it as it is. */
export function configDigestOf(config: Config): string {
  const { source } = masked(config);
  const pagination = "pagination" in source ? { ...source.pagination, max_requests: undefined } : undefined;
  return digest([{ ...source, pagination }, config.key, outputFingerprint(config)]);
}
