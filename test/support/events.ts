import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { CreateTopicCommand, SNSClient, SubscribeCommand } from "@aws-sdk/client-sns";
import { CreateQueueCommand, DeleteMessageBatchCommand, ReceiveMessageCommand, SQSClient } from "@aws-sdk/client-sqs";
import pg from "pg";
import { onTestFinished } from "vitest";
import { kcat } from "../../scripts/services/kafka.js";
import { runPipeline } from "../../src/index.js";
import { rabbitBackend } from "./service.js";
import { newWorld, scratchFile, serverSettings } from "./world.js";

/** A connection to PostgreSQL, as a function that gives a statement's rows. */
export async function connectTo(url) {
  const client = new pg.Client(url).on("error", () => undefined);
  await client.connect();
  onTestFinished(() => client.end());
  return async (text, values) => (await client.query(text, values)).rows;
}

/** A database of its own, since open transactions count for a whole one. */
export async function newDatabase(name, server = serverSettings.TEST_POSTGRES_URL) {
  const url = Object.assign(new URL(server), { pathname: name }).href;
  const administer = await connectTo(server);
  await administer(`CREATE DATABASE "${name}"`);
  return { url, connect: () => connectTo(url), sql: await connectTo(url) };
}

/** A store, a database with these tables, and a pipeline that reads `t` by `rev`. */
export async function tableWorld(
  tables = "CREATE TABLE t (id bigint, rev int, PRIMARY KEY (rev, id))",
  { kind, env, server } = {},
) {
  const world = await newWorld(kind, env);
  const database = await newDatabase(world.id, server);
  await database.sql(tables);
  const config = (source, rest) =>
    JSON.parse(
      JSON.stringify({
        id: world.id,
        source: { type: "database", url: database.url, table: "t", cursor: "rev", ...source },
        ...rest,
      }),
    );
  return {
    ...{ ...world, ...database, config },
    configFile: (source, rest) => scratchFile("config.json", config(source, rest)),
    run: (source, rest, options) => runPipeline(config(source, rest), { settings: world.settings, ...options }),
    ids: async () => (await world.lines()).map((line) => Number(JSON.parse(line).id)),
  };
}

export const SNS_ENV = Object.fromEntries(
  Object.entries(serverSettings).filter(([name]) => name.startsWith("HARVESTER_SNS")),
);

/** A topic on the emulator. `subscribe` gives a function that returns all that a new queue has got. */
export async function snsTopic(name) {
  const options = {
    region: "eu-west-1",
    endpoint: SNS_ENV.HARVESTER_SNS_URL,
    credentials: { accessKeyId: "a", secretAccessKey: "b" },
  };
  const [sns, sqs] = [new SNSClient(options), new SQSClient(options)];
  onTestFinished(() => [sns, sqs].forEach((client) => client.destroy()));
  const fifo = name.endsWith(".fifo");
  const { TopicArn } = await sns.send(
    new CreateTopicCommand({ Name: name, Attributes: fifo ? { FifoTopic: "true" } : {} }),
  );
  let queues = 0;
  async function subscribe(filter) {
    const QueueName = `q${++queues}-${name}`;
    const { QueueUrl } = await sqs.send(
      new CreateQueueCommand({ QueueName, Attributes: fifo ? { FifoQueue: "true" } : {} }),
    );
    const Attributes = { RawMessageDelivery: "true", ...(filter && { FilterPolicy: JSON.stringify(filter) }) };
    await sns.send(
      new SubscribeCommand({
        TopicArn,
        Protocol: "sqs",
        Endpoint: TopicArn.replace(":sns:", ":sqs:").replace(/[^:]*$/, QueueName),
        Attributes,
      }),
    );
    const events = [];
    return async () => {
      for (;;) {
        const ask = {
          QueueUrl,
          MaxNumberOfMessages: 10,
          MessageAttributeNames: ["All"],
          MessageSystemAttributeNames: ["All"],
        };
        const { Messages = [] } = await sqs.send(new ReceiveMessageCommand(ask));
        if (Messages.length === 0) return events;
        for (const { Body, MessageAttributes, Attributes } of Messages) {
          const headers = Object.fromEntries(
            Object.entries(MessageAttributes).map(([key, { StringValue }]) => [key, StringValue]),
          );
          events.push({
            body: Body,
            headers,
            key: Attributes.MessageGroupId,
            deduplicatedBy: Attributes.MessageDeduplicationId,
          });
        }
        await sqs.send(
          new DeleteMessageBatchCommand({
            QueueUrl,
            Entries: Messages.map(({ ReceiptHandle }, i) => ({ Id: String(i), ReceiptHandle })),
          }),
        );
      }
    };
  }
  return { target: { type: "sns", topic_arn: TopicArn }, subscribe };
}

/** The exchange `events` on a virtual host of its own, and what it has been sent. */
export async function rabbitExchange(name) {
  const backend = await rabbitBackend(name);
  const { channel } = backend;
  await channel.assertExchange("events", "topic");
  await channel.assertQueue("events");
  await channel.bindQueue("events", "events", "#");
  const events = [];
  async function received() {
    for (let message; (message = await channel.get("events", { noAck: true }));)
      events.push({
        body: String(message.content),
        headers: message.properties.headers,
        key: message.fields.routingKey,
      });
    return events;
  }
  return { ...backend, target: { type: "rabbitmq", exchange: "events" }, received };
}

/** As kcat reads them. */
export async function kafkaEvents(topic) {
  const { stdout } = await promisify(execFile)(
    kcat(),
    ["-C", "-b", serverSettings.HARVESTER_KAFKA_BROKERS, "-t", topic, "-e", "-q", "-J"],
    { maxBuffer: 1e9 },
  );
  return stdout
    .split("\n")
    .slice(0, -1)
    .map((line) => {
      const { key, payload, headers } = JSON.parse(line);
      return {
        body: payload,
        key,
        headers: Object.fromEntries(headers.flatMap((name, i) => (i % 2 ? [] : [[name, headers[i + 1]]]))),
      };
    });
}
