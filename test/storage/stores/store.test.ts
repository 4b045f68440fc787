import { randomBytes } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { expect, test, vi } from "vitest";
import { PART_BYTES } from "../../../src/storage/stores/s3-store.js";
import { newWorld, onBothStores, withServers } from "../../support/world.js";

const bytes = (text) => [Buffer.from(text)];
const owner = async () => {};

onBothStores("the store contract", storeContract);
withServers(["minio"], "the store contract, under a prefix", () => storeContract("minio-prefix"));
withServers(["seaweedfs"], "the store contract, on SeaweedFS", () => storeContract("seaweedfs"));

function storeContract(kind) {
  test("puts, gets, lists and removes", async () => {
    const { store } = await newWorld(kind);
    expect([await store.get("a/x"), await store.stat("a/x"), await store.list("a/")]).toEqual([
      undefined,
      undefined,
      [],
    ]);

    await store.put("a/x", bytes("one"));
    const first = await store.stat("a/x");
    await store.put("a/x", bytes("two"));
    await store.put("a/empty", []);
    await store.put("ab/y", bytes("other"));

    expect(String(await store.get("a/x"))).toBe("two");
    expect((await store.stat("a/x")).version).not.toBe(first.version);
    expect(await store.list("a/")).toEqual([await store.stat("a/empty"), await store.stat("a/x")]);
    await store.remove("a/x");
    await store.remove("a/x");
    expect(await store.list("a/")).toMatchObject([{ key: "a/empty", size: 0 }]);
  });

  test("removes many objects at once, whatever their names, and whether or not they exist", async () => {
    const { store } = await newWorld(kind);
    const keys = ["m/007", "m/a&b <c>", "m/Ünï 😀"];
    for (const key of [...keys, "m/kept"]) await store.put(key, [Buffer.from("x")]);
    await store.removeMany([]);
    await store.removeMany([...keys, "m/missing"]);
    expect(await store.list("m/")).toMatchObject([{ key: "m/kept" }]);
  });

  test("keeps awkward names, in byte order", async () => {
    const { store } = await newWorld(kind);
    const names = [" lead", "007", "100%", "a b+c&d=e?f#g", "sub.x", "sub/deep/z", "trail ", "Ünï 😀"];
    for (const name of names.toReversed()) {
      await store.stage("s/1", bytes(name));
      await store.promote({ staged: "s/1", bytes: Buffer.byteLength(name) }, `n/${name}`, owner);
    }
    const listed = await store.list("n/");
    expect(listed.map(({ key }) => key.slice(2))).toEqual(names);
    for (const object of listed) expect(`n/${await buffer(store.read(object))}`).toBe(object.key);
    expect(await store.folders("n/")).toEqual(["sub"]);
  });

  test("lists past one page, whatever the name at its end", async () => {
    const { store } = await newWorld(kind);
    const keys = Array.from({ length: 1010 }, (_, i) => `many/ü +${String(i).padStart(4, "0")}`);
    for (let at = 0; at < keys.length; at += 20)
      await Promise.all(keys.slice(at, at + 20).map((key) => store.put(key, [])));
    expect((await store.list("many/")).map(({ key }) => key)).toEqual(keys);
  });

  test("reads ranges of one version only", async () => {
    const { store } = await newWorld(kind);
    await store.put("r", bytes("0123456789"));
    const object = await store.stat("r");
    expect(String(await buffer(store.read(object, 2, 5)))).toBe("234");
    await store.put("r", bytes("abcdefghij"));
    await expect(buffer(store.read(object))).rejects.toMatchObject({ code: "UPLOAD_CHANGED" });
    await store.remove("r");
    await expect(buffer(store.read(object))).rejects.toMatchObject({ code: "UPLOAD_CHANGED" });
  });

  test("one of 16 racing creates wins", async () => {
    const { store } = await newWorld(kind);
    const bodies = Array.from({ length: 16 }, (_, i) => `writer-${i}`);
    const created = await Promise.all(bodies.map((body) => store.create("log/1", Buffer.from(body))));
    expect(bodies.filter((_, i) => created[i])).toEqual([String(await store.get("log/1"))]);
  });

  test.each([0, 5, PART_BYTES, PART_BYTES + 1])("stages and promotes %i bytes, once", async (size) => {
    const { store } = await newWorld(kind);
    const content = randomBytes(size);
    const file = { staged: "s/file", bytes: size };
    await store.stage("s/file", [content.subarray(0, 3), content.subarray(3)]);
    expect([await store.isStaged(file), await store.get("out/file")]).toEqual([true, undefined]);

    expect(await store.promote(file, "out/file", owner)).toBe(true);
    expect(await store.promote(file, "out/file", owner)).toBe(false);
    expect((await store.get("out/file")).equals(content)).toBe(true);
    expect([await store.isStaged(file), await store.list("s/")]).toEqual([false, []]);
  });

  test("one of 4 racing creates of several parts wins", async () => {
    const { store } = await newWorld(kind);
    const bodies = Array.from({ length: 4 }, (_, i) => Buffer.alloc(PART_BYTES + 1, i));
    const created = await Promise.all(bodies.map((body) => store.create("big", [body])));
    expect(created.flatMap((isWinner, i) => (isWinner ? [i] : []))).toEqual([(await store.get("big"))[0]]);
  });

  test("lists names after a name", async () => {
    const { store } = await newWorld(kind);
    for (const key of ["n/1", "n/2", "n/3"]) await store.put(key, []);
    expect(await store.names("n/", "1", 1)).toEqual(["2"]);
  });

  test("a put of several parts is whole, and one whose source fails changes nothing", async () => {
    const { store } = await newWorld(kind);
    const content = randomBytes(PART_BYTES + 100);
    await store.put("big", [content]);
    async function* failing() {
      yield Buffer.alloc(PART_BYTES + 1);
      throw new Error("source broke");
    }
    await expect(store.put("big", failing())).rejects.toThrow("source broke");
    expect((await store.get("big")).equals(content)).toBe(true);
  });
}

for (const kind of ["minio", "seaweedfs"]) {
  withServers([kind], "a promotion", () => {
    test.each(["copyPart", "completeUpload"])(
      "publishes nothing if a rival takes over just before %s",
      async (step) => {
        const { store } = await newWorld(kind);
        const key = "out/a b+ü.json";
        await store.stage("s/file", bytes("late"));
        let isDisplaced = false;
        const carryOut = store.client[step].bind(store.client);
        vi.spyOn(store.client, step).mockImplementation(async (...args) => {
          isDisplaced = true;
          await store.abortPromotions(key);
          return carryOut(...args);
        });
        const checkOwner = () => (isDisplaced ? Promise.reject(new Error("displaced")) : Promise.resolve());
        await expect(store.promote({ staged: "s/file", bytes: 4 }, key, checkOwner)).rejects.toThrow("displaced");
        expect(await store.get(key)).toBeUndefined();
      },
    );
  });
}
