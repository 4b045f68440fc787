import { type Config, outputOf } from "../schema/config.js";
import {
  type Change,
  type Holding,
  plainFile,
  type SourceRecord,
  type StagedFile,
  type StagedPart,
} from "../schema/log.js";
import { StoreError, toProblem } from "../schema/problem.js";
import type { Notice, Receipt } from "../schema/receipt.js";
import { checkBalance } from "../storage/balance.js";
import { feedRejects } from "../storage/feed-files.js";
import { KeyBook } from "../storage/key-book.js";
import { keys } from "../storage/keys.js";
import { countsOf, recordsIn } from "./counts.js";
import { feedChange } from "./feed/change.js";
import { extensionOf, harvestedFile } from "./output.js";
import { withTargets } from "./publish/with-targets.js";
import { type Retried, retryHolding } from "./retry-holding.js";
import { runSession, type Session, type SessionOptions } from "./session.js";
import type { Steps } from "./steps/apply-steps.js";
import { withSteps } from "./steps/with-steps.js";

/** Puts every open reject through `config`. One commit adds those that pass and takes them off the list. */
export function retryRejects(config: Config, options: SessionOptions): Promise<Receipt> {
  return runSession(config.id, options, (session) =>
    withTargets(config, session, () => withSteps(config, session, (steps) => retryAll(config, session, steps))),
  );
}

async function retryAll(config: Config, session: Session, steps: Steps): Promise<void> {
  const { store, writer, batch, signal } = session;
  const keyBook = new KeyBook(writer.state);
  let retries = 0;
  async function retry(source: Holding, changeOf: (retried: Retried) => Change): Promise<void> {
    const notices: Notice[] = [];
    retries++;
    try {
      const retried = await retryHolding(source, config, session, steps, notices);
      const change = changeOf(retried);
      checkBalance(change);
      await batch.add({ change, lessons: retried.lessons, notices });
    } catch (error) {
      if (error instanceof StoreError || signal.aborted) throw error;
      await batch.add({ error: toProblem(error, source.name), notices });
    }
  }
  for (const source of [...writer.state.sources.values()].filter(({ rejects }) => rejects.length > 0)) {
    await retry(source, (retried) => uploadChange(source, retried, config, batch.number, keyBook));
  }
  for await (const source of feedRejects(store, config.id, writer.state)) {
    // A feed's files are named by their commit, so each retry has one to itself.
    await batch.commit();
    await retry(source, (retried) => ({
      ...feedChange(config, batch.number, source.name, retried, retried),
      ...takenOff(source, retried),
    }));
  }
  if (retries === 0) session.notify({ code: "NOTHING_NEW", message: "There are no rejects." });
}

/** What a retry takes off the list of open rejects. */
function takenOff(source: Holding, { consumed }: Retried): Pick<Change, "replaces" | "consumed" | "retried"> {
  return { replaces: source.rejects.map(({ key }) => key), consumed, retried: recordsIn(source.rejects) };
}

function uploadChange(source: Holding, retried: Retried, config: Config, commit: number, keyBook: KeyBook): Change {
  const { name } = source;
  const output = outputOf(config);
  const named = (part: StagedPart | undefined, stem: string, extension: string): StagedFile[] =>
    part ? [{ key: keyBook.choose(name, stem, extension), ...part }] : [];
  const rejects = named(retried.rejects, keys.rejected(config.id) + name, ".jsonl");
  const files = named(retried.data, `${keys.harvest(config.id)}${name}.retry-${commit}`, extensionOf(output));
  return {
    source: {
      ...(source as SourceRecord),
      files: [...source.files, ...files.map((file) => harvestedFile(file, commit, output))],
      rejects: rejects.map(plainFile),
      table: retried.rejects && source.table,
    },
    files,
    rejects,
    counts: countsOf(files, rejects, retried),
    ...takenOff(source, retried),
  };
}
