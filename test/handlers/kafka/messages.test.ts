import { expect, test } from "vitest";
import { statusOf } from "../../../src/inspect/status.js";
import { retryRejects } from "../../../src/pipeline/retry.js";
import { apiServer } from "../../support/api.js";
import { harvester } from "../../support/cli.js";
import { numbered, topicWorld, upTo } from "../../support/kafka.js";
import { read } from "../../support/read.js";
import { codes, withServers } from "../../support/world.js";

const BARE = { metadata: false };

withServers(["kafka"], "messages", () => {
  test("a record is the message with its digits, and _kafka", async () => {
    const world = await topicWorld();
    const headers = ["trace=a", "trace=b", "__proto__=p", "constructor=c", "empty"].flatMap((header) => ["-H", header]);
    await world.produce(['m"7|{ "id": 9007199254740993, "kwh": 1.10, "x": 1 }'], "-K|", ...headers);
    await world.run({}, { fields: ["id", "kwh"] });
    const [line] = await world.lines();
    const { timestamp } = JSON.parse(line)._kafka;
    expect(Math.abs(Date.parse(timestamp) - Date.now())).toBeLessThan(600_000);
    expect(line).toBe(
      `{"id":9007199254740993,"kwh":1.10,"_kafka":{"key":"m\\"7","partition":0,"offset":0,"timestamp":"${timestamp}",` +
        '"headers":{"trace":["a","b"],"__proto__":"p","constructor":"c","empty":null}}}',
    );
  });

  test("any other value goes under value, and so does a message that has _kafka itself", async () => {
    const [world, bare] = [await topicWorld(), await topicWorld()];
    for (const each of [world, bare])
      await each.produce(["[1, 2]", "1.50", '"a"', "null", "{}", '\ufeff{"a":{"_kafka":1}}', '{"_kafka":1}']);
    await world.run();
    await bare.run(BARE);
    const values = ['{"value":[1,2]}', '{"value":1.50}', '{"value":"a"}', '{"value":null}', "{}", '{"a":{"_kafka":1}}'];
    expect(await bare.lines()).toEqual([...values, '{"_kafka":1}']);
    expect((await world.records()).map(({ _kafka, ...rest }) => [_kafka.offset, rest])).toEqual(
      [...values, '{"value":{"_kafka":1}}'].map((json, i) => [i, JSON.parse(json)]),
    );
  });

  test("a tombstone marks a deletion and keeps its key, whatever the steps", async () => {
    const [world, api] = [await topicWorld(), await apiServer(() => ({}))];
    await world.produce(['m7|{"id":1,"x":2}', "m7|"], "-K|", "-Z");
    const contract = { required: ["id"], properties: { id: {}, more: {} }, additionalProperties: false };
    const receipt = await world.run(BARE, {
      fields: ["id"],
      contract,
      enrich: { url: `${api.url}/\${record.id}`, into: "more" },
    });
    expect(receipt.state).toBe("completed");
    expect(await world.records()).toEqual([
      { id: 1, more: {} },
      { _deleted: true, _kafka: expect.objectContaining({ key: "m7", partition: 0, offset: 1 }) },
    ]);
  });

  test("records_path gives each record of a message, and the contract does not see _kafka", async () => {
    const world = await topicWorld();
    await world.produce(['{"d":[{"n":0},{"n":"x"},{"n":1}]}', '{"d":[]}', '{"d":{"n":2}}']);
    const contract = { properties: { n: { type: "integer" } }, additionalProperties: false };
    expect((await world.run({ records_path: "d" }, { contract })).counts).toEqual({
      read: 5,
      written: 3,
      rejected: 1,
      skipped: 1,
    });
    expect((await world.records()).map(({ n, _kafka }) => [n, _kafka.offset])).toEqual([
      [0, 0],
      [1, 0],
      [2, 2],
    ]);
    expect(await world.rejects()).toMatchObject([
      { position: { partition: 0, offset: 0 }, reason: expect.stringContaining("contract") },
    ]);
  });

  test("messages that cannot be read are kept with their bytes, however many there are, and the topic goes on", async () => {
    const world = await topicWorld();
    const binary = Buffer.from([0, 0, 0, 0, 1, 0xff, 0xfe]);
    await world.produce(binary, "-k", "k");
    await world.produce([...Array(30).fill('{"n":'), "{} {}", '{"other":1}']);
    expect(await world.run({}, { fields: ["n"] })).toMatchObject({
      state: "partial",
      errors: [],
      counts: { written: 0, rejected: 33 },
    });
    await world.produce(numbered(1));
    expect((await world.run()).state).toBe("completed");
    const rejects = await world.rejects();
    expect(rejects[0]).toMatchObject({ position: { partition: 0, offset: 0 }, raw_base64: binary.toString("base64") });
    expect(rejects.slice(-2)).toMatchObject([{ raw: "{} {}" }, { reason: "it has none of the fields" }]);
  });

  test("a retry reads rejected messages under the corrected config, once", async () => {
    const world = await topicWorld();
    await world.produce(['a|{"rows":[{"n":0},{"n":1},{"n":"x"}]}', "b|broken"], "-K|");
    await world.run({ records_path: "row" });
    const retry = (rest) => retryRejects(world.config({ records_path: "rows" }, rest), { settings: world.settings });
    expect((await retry({ contract: { properties: { n: { type: "integer" } } } })).counts).toMatchObject({
      written: 2,
      rejected: 2,
    });
    await retry();
    await retry();
    expect((await world.records()).map(({ n, _kafka }) => n + _kafka.key)).toEqual(["0a", "1a", "xa"]);
    expect(await statusOf(world.store, world.id)).toMatchObject({ records: 3, rejects: 1 });
    expect((await harvester(["rejects", world.id], world.env)).stdout).toContain(
      "partition 0, offset 1: it is not JSON",
    );
  });

  test("a message that a step rejected is read again too, and one that looks like a tombstone is none", async () => {
    const world = await topicWorld();
    await world.produce(['k|{"data":[{"n":0},{"n":1}]}', 'k|[{"n":2}]', 'k|{"_deleted":true}'], "-K|");
    expect((await world.run({}, { fields: ["n"] })).counts.rejected).toBe(3);
    expect((await world.rejects()).map(({ raw }) => raw)).toEqual([
      '{"data":[{"n":0},{"n":1}]}',
      '[{"n":2}]',
      '{"_deleted":true}',
    ]);
    for (const records_path of [undefined, "data", "[]"])
      await retryRejects(world.config({ records_path }, { fields: ["n"] }), { settings: world.settings });
    expect((await world.records()).map(({ n, _kafka }) => [n, _kafka.key, _kafka.offset])).toEqual([
      [0, "k", 0],
      [1, "k", 0],
      [2, "k", 1],
    ]);
  });

  test("XML that is retried gets one shape, which later runs keep", async () => {
    const world = await topicWorld();
    const source = { ...BARE, format: "xml", records_path: "m" };
    await world.produce(["<m><r>1</r></m>", "<m><r>2</r><r>3</r></m>"]);
    await world.run();
    await retryRejects(world.config(source), { settings: world.settings });
    await world.produce(["<m><r>4</r></m>"]);
    await world.run(source, { on_change: "continue" });
    expect((await world.records()).map(({ r }) => r)).toEqual([["1"], ["2", "3"], ["4"]]);
  });

  const [ONE, THREE] = ['<m id="007"><r>1</r></m>', '<m id="8"><r>1</r><r>2</r><r>3</r></m>'];

  test("XML has the shape that it has as a file, and a declared path is an array from the start", async () => {
    const world = await topicWorld();
    const source = { ...BARE, format: "xml", xml: { arrays: ["m.r"] } };
    const notices = [];
    for (const message of [ONE, THREE]) {
      await world.produce([message]);
      notices.push(...(await world.run(source)).notices);
    }
    expect(notices).toEqual([]);
    expect(await world.lines()).toEqual([
      ...(await read("xml", ONE, { xml: source.xml })).lines,
      ...(await read("xml", THREE)).lines,
    ]);
  });

  test("an undeclared change of shape is a drift notice, holds for its whole file, and is not taught by a broken message", async () => {
    const world = await topicWorld();
    const run = () => world.run({ ...BARE, format: "xml", records_path: "m" });
    await world.produce(["<m><r>1</r><r>2</r>", ONE, '{"a":1}']);
    await world.produce(Buffer.from('<?xml version="1.0" encoding="ISO-8859-7"?><m><r>\xe1</r></m>', "latin1"));
    expect(await run()).toMatchObject({ notices: [], counts: { rejected: 2 } });
    await world.produce([ONE, THREE]);
    expect(codes((await run()).notices)).toEqual(["DRIFT_SHAPE"]);
    expect((await world.records()).map(({ r }) => r)).toEqual(["1", "α", ["1"], ["1", "2", "3"]]);
  });

  test("gzip, snappy, lz4 and zstd batches are read, from librdkafka and from Java", async () => {
    const codecs = ["gzip", "snappy", "lz4", "zstd"];
    const mixed = await topicWorld();
    for (const [i, codec] of codecs.entries()) {
      await mixed.produce(numbered(20_000, 20_000 * i), "-z", codec, "-X", "linger.ms=200");
      // The broker packs these again with its own code.
      const repacked = await topicWorld({
        settings: { "compression.type": codec, "message.timestamp.type": "LogAppendTime" },
      });
      await repacked.produce(numbered(20_000), "-X", "linger.ms=200");
      await repacked.run();
      expect(await repacked.numbers()).toEqual(upTo(20_000));
    }
    await mixed.run();
    expect(await mixed.numbers()).toEqual(upTo(80_000));
  });

  test("a batch of 200,000 messages and a message of 5 MB are read", async () => {
    const world = await topicWorld();
    const large = [
      "message.max.bytes=10000000",
      "batch.size=10000000",
      "batch.num.messages=200000",
      "queue.buffering.max.messages=300000",
      "linger.ms=2000",
    ];
    await world.produce(
      [...numbered(200_000), JSON.stringify({ n: 200_000, text: "x".repeat(5e6) })],
      ...large.flatMap((setting) => ["-X", setting]),
    );
    await world.run(BARE);
    expect(await world.numbers()).toEqual(upTo(200_001));
  });
});
