import { Readable } from "node:stream";
import type { BatchResult } from "../handlers/stream-source.js";
import { extensionOf, harvestedFile, PLAIN_LINES, stageEmpty, stageJoined } from "../outputs/output.js";
import { stagedBytes } from "../outputs/read-stored.js";
import { type Output, outputOf } from "../schema/config/config.js";
import { specOf } from "../schema/sources/registry.js";
import { countsOf } from "../schema/stored/counts.js";
import { type Advance, type Change, plainFile, type StagedPart, storedFilesOf } from "../schema/stored/log.js";
import { keys } from "../storage/keys.js";
import { checkBalance } from "../storage/log/balance.js";
import { streamFilesOf, streamRejectsOf } from "../storage/log/stored-files.js";
import { encodeRecord } from "../storage/records.js";
import type { StagedOutput } from "./part-writer.js";
import type { Engine } from "./stage-source.js";

type StreamChange = Extract<Change, { feed: "append" | "replace" }>;

/**
 * The commit policy for streams. A batch becomes at most one file of records and one of rejects, named by the number of
 * the next commit, which also holds the position after the batch. So no other change may be queued for that commit.
 */
export class AppendPolicy {
  constructor(private readonly engine: Engine) {}

  /** The stream position that the last commit stored for the handler. */
  get position(): unknown {
    const { state, cover } = this.engine.session.writer.log;
    return cover.unseal(state.feed?.position[this.positionName]);
  }

  async append(name: string, staged: StagedOutput): Promise<StreamChange> {
    const { config, session } = this.engine;
    const output = outputOf(config);
    const commit = session.batch.number;
    const dataKey = keys.feedFile(config.id, commit, extensionOf(output));
    const rejectsKey = keys.feedRejects(config.id, commit);
    const files = (await this.joined(staged.parts, output)).map((file) => ({ key: dataKey, ...file }));
    const rejects = (await this.joined(staged.rejects, PLAIN_LINES)).map((file) => ({ key: rejectsKey, ...file }));
    const change: StreamChange = {
      feed: "append",
      source: {
        name,
        files: files.map((file) => harvestedFile(file, commit, output)),
        rejects: rejects.map(plainFile),
      },
      files,
      rejects,
      replaces: [],
      counts: countsOf(files, rejects, staged.counts),
    };
    checkBalance(change);
    return change;
  }

  /** For `output.mode: "replace"`. The batch takes the place of all earlier ones, with an empty file if it has no records. */
  async replaceAll(name: string, staged: StagedOutput): Promise<StreamChange> {
    const { config, session } = this.engine;
    const parts = staged.parts.length > 0 ? staged.parts : [await stageEmpty(session.stage, outputOf(config))];
    const change = await this.append(name, { ...staged, parts });
    const { log } = session.writer;
    const earlier = [...(await streamFilesOf(log)), ...(await streamRejectsOf(log)).flatMap(storedFilesOf)];
    return { ...change, feed: "replace", replaces: earlier.map(({ key }) => key) };
  }

  /** Stages the source's state, if it has changed, for the commit that moves its position. */
  async advance({ position, sourceState }: BatchResult): Promise<Advance> {
    const { config, session } = this.engine;
    const advance = { position: { [this.positionName]: position } };
    const forgets = session.writer.state.feed?.memory?.key;
    if (sourceState === undefined || (sourceState === null && !forgets)) return advance;
    if (sourceState === null) return { ...advance, memory: sourceState, forgets };
    let records = 0;
    const encode = (record: object): Buffer => {
      records++;
      return encodeRecord(session.writer.log.cover.seal(record));
    };
    const staged = await session.stage(Readable.from(sourceState).map(encode));
    return {
      ...advance,
      forgets,
      memory: { key: keys.sourceState(config.id, session.batch.number), records, ...staged },
    };
  }

  private get positionName(): string {
    const { source } = this.engine.config;
    return specOf(source).positionName ?? source.type;
  }

  private async joined(parts: StagedPart[], output: Output): Promise<StagedPart[]> {
    if (parts.length < 2) return parts;
    const { stage, store } = this.engine.session;
    const files = parts.map((part) => ({ bytes: part.bytes, chunks: () => stagedBytes(store, part) }));
    return [await stageJoined(stage, files, output)];
  }
}
