// Loaded with --import. Uploads then trickle in, so that a test can act while a run is surely at work.
import { setTimeout as sleep } from "node:timers/promises";
import { FolderStore } from "../../dist/storage/stores/folder-store.js";
import { S3Store } from "../../dist/storage/stores/s3-store.js";

for (const { prototype } of [FolderStore, S3Store]) {
  const read = prototype.read;
  prototype.read = async function* (...range) {
    for await (const chunk of read.apply(this, range)) {
      for (let at = 0; at < chunk.length; at += 16_384) {
        await sleep(20);
        yield chunk.subarray(at, at + 16_384);
      }
    }
  };
}
