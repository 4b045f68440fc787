// Loaded into Harvester by `--break`, to show that the campaign notices a commit that is wrong.
import process from "node:process";
import { CommitLog } from "../../dist/storage/log/commit-log.js";

const { append } = CommitLog.prototype;

const BREAKS = {
  /** The data lands, and the source's position does not. */
  position(entry) {
    return append.call(this, { ...entry, advance: undefined });
  },
  /** A displaced run writes over its successor's entry. */
  async fence(entry) {
    while (!(await append.call(this, entry)))
      await this.store.remove(`state/${this.id}/log/${String(this.state.head + 1).padStart(12, "0")}.json`);
    return true;
  },
};

CommitLog.prototype.append = BREAKS[process.env.BREAK];
