import { gzipSync } from "node:zlib";
import { crc32c } from "@node-rs/crc32";
import { expect, test } from "vitest";
import { batchesOf } from "../../src/formats/messages/batches.js";

/** A batch with one message, whose key is four bytes, as a marker's is. */
function batch(offset, { producer = -1, attributes = 0, key = 0, count = 1, span = 1, packed } = {}) {
  const bytes = Buffer.concat([
    Buffer.alloc(61),
    packed ?? Buffer.from(count ? [22, 0, 0, 0, 8, 0, 0, 0, key, 2, 0x31, 0] : []),
  ]);
  bytes.writeBigInt64BE(BigInt(offset));
  bytes.writeInt32BE(bytes.length - 12, 8);
  bytes[16] = 2;
  bytes.writeInt16BE(attributes | (producer >= 0 ? 0x10 : 0), 21);
  bytes.writeInt32BE(span - 1, 23);
  bytes.writeBigInt64BE(BigInt(producer), 43);
  bytes.writeInt32BE(count, 57);
  bytes.writeUInt32BE(crc32c(bytes.subarray(21)), 17);
  return bytes;
}

async function decoded(batches, aborted = []) {
  const found = [];
  for await (const { nextOffset, records, damage } of batchesOf({
    partition: 0,
    highWatermark: 100,
    aborted,
    batches: Buffer.concat(batches),
  }))
    found.push([nextOffset, damage ?? records.length > 0]);
  return found;
}

test("a damaged batch is marked, an emptied one moves the offset, and a cut one waits", async () => {
  const damaged = batch(0);
  damaged[71] ^= 1;
  expect(
    await decoded([
      damaged,
      batch(1, { attributes: 1 }),
      batch(2, { count: 0, span: 5 }),
      batch(7),
      batch(8).subarray(0, 70),
    ]),
  ).toEqual([
    [1, "its checksum is wrong"],
    [2, "incorrect header check"],
    [7, false],
    [8, true],
  ]);
});

test("a fetch that starts inside two aborted transactions lets neither through", async () => {
  const aborted = [
    { producer: "1", firstOffset: 0 },
    { producer: "2", firstOffset: 1 },
  ];
  const batches = [
    batch(5, { producer: 2 }),
    batch(6, { producer: 1 }),
    batch(7, { producer: 1 }),
    batch(8, { producer: 1, attributes: 0x20 }),
    batch(9, { producer: 1 }),
    batch(10, { producer: 2 }),
  ];
  expect((await decoded(batches, aborted)).filter(([, isKept]) => isKept)).toEqual([[10, true]]);
});

test.each([22, 26])("damage to byte %i of a header hides no message", async (at) => {
  const damaged = batch(0);
  damaged[at] ^= 0x20;
  expect(await decoded([damaged, batch(1)])).toEqual([
    [1, "its checksum is wrong"],
    [2, true],
  ]);
});

test("a small batch that unpacks to gigabytes is marked, and reading goes on", async () => {
  const gzip = Buffer.concat(Array(2000).fill(gzipSync(Buffer.alloc(1 << 20))));
  // A frame's header, and then blocks that each repeat one byte 128 Ki times.
  const zstd = Buffer.from(`28b52ffd0038${"02001000".repeat(16_000)}03001000`, "hex");
  expect(
    await decoded([batch(0, { attributes: 1, packed: gzip }), batch(1, { attributes: 4, packed: zstd }), batch(2)]),
  ).toEqual([
    [1, expect.stringContaining("536870912 bytes")],
    [2, expect.stringContaining("536870912 bytes")],
    [3, true],
  ]);
});
