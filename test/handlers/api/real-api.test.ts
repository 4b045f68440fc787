import { connect } from "amqplib";
import { expect, onTestFinished, test } from "vitest";
import { harvester, until } from "../../support/cli.js";
import { newWorld, scratchFile, serverSettings, withServers } from "../../support/world.js";

withServers(["rabbitmq"], "RabbitMQ's management API", () => {
  test("is read to its last page, with the config that init drafts", async () => {
    const world = await newWorld();
    const connection = await connect(serverSettings.HARVESTER_RABBITMQ_URL);
    onTestFinished(() => connection.close());
    const channel = await connection.createChannel();
    const names = Array.from({ length: 230 }, (_, i) => `${world.id}-${String(i).padStart(3, "0")}`);
    for (const name of names) await channel.assertExchange(name, "topic", { durable: false });

    const url = `${serverSettings.TEST_RABBITMQ_API_URL}/exchanges?name=${world.id}&page=1&page_size=50`;
    const drafted = await until(async () => (await harvester(["init", url], world.env)).stdout);
    const draft = JSON.parse(drafted);
    const env = { ...world.env, HARVESTER_SECRET_EXCHANGES_PASSWORD: new URL(url).password };
    expect(draft.source).toMatchObject({
      records_path: "items",
      pagination: { type: "page", limit: 50, total_path: "filtered_count" },
    });
    const config = scratchFile("config.json", { ...draft, id: world.id, key: ["name"], fields: ["name"] });
    expect((await harvester(["preview", config, "--limit", "0"], env)).stdout.trim().split("\n")).toHaveLength(50);
    expect(await harvester(["run", config], env)).toMatchObject({ status: 0 });
    expect(await world.lines()).toEqual(names.map((name) => JSON.stringify({ name })));
  });
});
