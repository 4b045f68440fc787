import { expect, test } from "vitest";
import { harvester, until } from "../support/cli.js";
import { rabbitBackend, startServer } from "../support/service.js";
import { newWorld, scratchFile, withServers } from "../support/world.js";

const CSV = "id,amount,note\n1,1234567.10,Ünï\n2,0.5,skipped\n";
const LINES = ['{"id":1,"amount":1234567.10,"note":"Ünï"}'];
const STEPS = { filter: "$contains(note, /ï/)" };
const RECEIPT = { state: "completed", counts: { read: 2, written: 1, skipped: 1 }, errors: [] };

async function jobWorld() {
  const world = await newWorld("minio");
  const { url, messages } = await rabbitBackend(world.id);
  const receipt = () => until(() => messages.find(({ type }) => type === "run.finished")?.data, "the receipt");
  return { ...world, env: { ...world.env, HARVESTER_RABBITMQ_URL: url }, receipt };
}

/** What is not a line of the JSON log, such as a warning of Node's. */
const strayLines = (stderr) => stderr.split("\n").filter((line) => line !== "" && !line.startsWith("{"));

withServers(["minio", "rabbitmq"], `the main job, on Node ${process.versions.node}`, () => {
  test("goes through the command line, with no warning", async () => {
    const world = await jobWorld();
    const args = ["run", "--json", world.configFile(STEPS), scratchFile("a.csv", CSV)];
    const { status, stderr } = await harvester(args, world.env);
    expect({ status, stray: strayLines(stderr) }).toEqual({ status: 0, stray: [] });
    expect(await world.receipt()).toMatchObject(RECEIPT);
    expect(await world.lines()).toEqual(LINES);
  });

  test("goes through serve, with no warning", async () => {
    const world = await jobWorld();
    const server = await startServer(world.env);
    await server.ok(`PUT /v1/pipelines/${world.id}`, world.config(STEPS));
    await server.ok(`PUT /v1/pipelines/${world.id}/uploads/a.csv`, CSV);
    await server.submit(world.id);
    expect(await world.receipt()).toMatchObject(RECEIPT);
    expect(await world.lines()).toEqual(LINES);
    const { status, stderr } = await server.stop();
    expect({ status, stray: strayLines(stderr) }).toEqual({ status: 0, stray: [] });
  });
});
