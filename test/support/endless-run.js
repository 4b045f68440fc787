// Runs a pipeline on an upload that exists only as a repeated block, into a slow store that keeps only a checksum.
import { createHash } from "node:crypto";
import process from "node:process";
import { Buffer } from "node:buffer";
import { setTimeout as sleep } from "node:timers/promises";
import { runPipeline } from "../../dist/index.js";
import { FolderStore } from "../../dist/storage/stores/folder-store.js";

const { folder, source, head, row, tail, rowsABlock, blocks } = JSON.parse(process.argv[2]);
const pieces = [head, row.repeat(rowsABlock), tail].map((text) => Buffer.from(text));
const size = pieces[0].length + blocks * pieces[1].length + pieces[2].length;
const hash = createHash("sha256");

class EndlessStore extends FolderStore {
  async list(prefix) {
    return prefix.startsWith("upload/") ? [{ key: `${prefix}input`, size, version: "1" }] : super.list(prefix);
  }

  async *read(_, start = 0, end = size) {
    let at = 0;
    for (const piece of [pieces[0], ...Array(blocks).fill(pieces[1]), pieces[2]]) {
      if (at + piece.length > start && at < end) yield Buffer.from(piece.subarray(Math.max(0, start - at), end - at));
      at += piece.length;
    }
  }

  async stage(key, body) {
    for await (const chunk of body) {
      await sleep(2);
      hash.update(chunk);
    }
    await super.stage(key, []);
  }
}

const receipt = await runPipeline(
  { id: "endless", source, output: { format: "jsonl" } },
  { store: new EndlessStore(folder) },
);
process.stdout.write(
  JSON.stringify({ receipt, sha256: hash.digest("hex"), peakBytes: process.resourceUsage().maxRSS * 1024 }),
);
