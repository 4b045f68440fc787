// A platform's backend in small: it submits one job, and follows its feedback to the end.
//   HARVESTER_RABBITMQ_URL=amqp://… node backend.mjs CONFIG
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import process from "node:process";
import { connect } from "amqplib";

const config = readFileSync(process.argv[2]);
const correlationId = randomUUID();

const connection = await connect(process.env.HARVESTER_RABBITMQ_URL);
const channel = await connection.createConfirmChannel();

// A backend that must miss nothing while it is down reads the durable queue harvester.feedback instead.
await channel.assertExchange("harvester.feedback", "topic", { durable: true });
const { queue } = await channel.assertQueue("", { exclusive: true });
await channel.bindQueue(queue, "harvester.feedback", "#");

// Events come at least once, and a repeat has the same id.
const seen = new Set();
const finished = new Promise((resolve) => {
  channel.consume(queue, (message) => {
    const { id, type, data } = JSON.parse(message.content);
    if (data.correlation_id === correlationId && !seen.has(id)) {
      seen.add(id);
      process.stdout.write(`${type} ${summaryOf(type, data)}\n`);
      if (type === "run.finished") resolve(data);
    }
    // Only once the event has been dealt with.
    channel.ack(message);
  });
});

await channel.assertQueue("harvester.jobs", { durable: true });
channel.sendToQueue("harvester.jobs", config, { correlationId, persistent: true });
await channel.waitForConfirms();

const receipt = await finished;
await connection.close();
process.exitCode = receipt.state === "completed" ? 0 : 1;

function summaryOf(type, data) {
  if (type === "file.ready") return `${data.key}: ${data.records} records`;
  if (type !== "run.finished") return data.message ?? data.run_id;
  return [`${data.state}: ${data.counts.written} written`, ...data.errors.map(({ message }) => message)].join("\n  ");
}
