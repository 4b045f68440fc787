// Reads a topic with kafkajs's own consumer and discards it: node bare-consumer.js BROKER TOPIC COUNT
import process from "node:process";
import kafkajs from "kafkajs";

const [broker, topic, count] = process.argv.slice(2);
const kafka = new kafkajs.Kafka({ brokers: [broker], logLevel: kafkajs.logLevel.NOTHING });
const consumer = kafka.consumer({ groupId: `bare-${process.pid}` });
let left = Number(count);
await consumer.connect();
await consumer.subscribe({ topic, fromBeginning: true });
await consumer.run({
  async eachBatch({ batch }) {
    if ((left -= batch.messages.length) <= 0) process.exit(0);
  },
});
