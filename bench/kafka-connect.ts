// Runs Kafka Connect with Apache Iceberg's sink.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { mavenClassPath } from "../scripts/services/install.js";
import { kafkaProgram } from "../scripts/services/kafka.js";
import { freePorts } from "../scripts/services/services.js";
import { residentMb } from "./measure.js";
import { TOPIC } from "./topic.js";

const SINK_JARS = [
  ...["kafka-connect", "parquet", "orc", "aws", "aws-bundle"].map(
    (name) => `org.apache.iceberg:iceberg-${name}:1.12.0`,
  ),
  "org.apache.hadoop:hadoop-client-runtime:3.4.1",
  "org.xerial:sqlite-jdbc:3.50.3.0",
];
/** A task logs this when it is given its first messages. */
const FIRST_MESSAGE = /^(\S+) .*Starting commit worker/;
const GIVES_UP_MS = 300_000;
const ENV = { PATH: process.env.PATH, AWS_EC2_METADATA_DISABLED: "true" };

export interface SinkRun {
  /** Names the table, the connector and the table's folder in the bucket. */
  name: string;
  tasks: number;
  commitMs: number;
  messages: number;
  /** An empty one, for the catalog and the properties. */
  folder: string;
  bucket: string;
  /** Harvester's settings for Kafka and MinIO. */
  servers: NodeJS.ProcessEnv;
}

type Properties = Record<string, string | number | undefined>;

const assignments = (properties: Properties, prefix = ""): string[] =>
  Object.entries(properties).map(([key, value]) => `${prefix}${key}=${value}`);

function catalogOf({ folder, bucket, servers }: SinkRun): Properties {
  return {
    "catalog-impl": "org.apache.iceberg.jdbc.JdbcCatalog",
    uri: `jdbc:sqlite:${join(folder, "catalog.db")}`,
    warehouse: `s3://${bucket}/iceberg`,
    "io-impl": "org.apache.iceberg.aws.s3.S3FileIO",
    "client.region": "us-east-1",
    "s3.endpoint": servers.HARVESTER_MINIO_URL,
    "s3.path-style-access": "true",
    "s3.access-key-id": servers.HARVESTER_MINIO_ACCESS_KEY,
    "s3.secret-access-key": servers.HARVESTER_MINIO_SECRET_KEY,
  };
}

/** Writes the worker's properties and the connector's, and gives their paths. */
async function writeProperties(run: SinkRun): Promise<string[]> {
  const { name, tasks, commitMs, folder, servers } = run;
  mkdirSync(join(folder, "plugins"));
  symlinkSync(dirname(mavenClassPath(SINK_JARS)), join(folder, "plugins", "iceberg"));
  const [port] = await freePorts(1);
  const worker = assignments({
    "bootstrap.servers": servers.HARVESTER_KAFKA_BROKERS,
    listeners: `http://127.0.0.1:${port}`,
    "plugin.path": join(folder, "plugins"),
    "plugin.discovery": "service_load",
    "offset.storage.file.filename": join(folder, "offsets"),
    "key.converter": "org.apache.kafka.connect.storage.StringConverter",
    "value.converter": "org.apache.kafka.connect.json.JsonConverter",
    "value.converter.schemas.enable": "false",
    "consumer.max.poll.records": 5000,
    // A task answers the coordinator only between polls, and an idle one polls until the next flush of offsets.
    "offset.flush.interval.ms": 250,
  });
  const connector = assignments({
    name,
    "connector.class": "org.apache.iceberg.connect.IcebergSinkConnector",
    "tasks.max": tasks,
    topics: TOPIC,
    "iceberg.tables": `bench.${name}`,
    "iceberg.control.topic": `control-${name}`,
    "iceberg.control.commit.interval-ms": commitMs,
    "iceberg.kafka.bootstrap.servers": servers.HARVESTER_KAFKA_BROKERS,
    // Otherwise a task that joins late misses the first commit, which then waits for its time-out.
    "iceberg.kafka.auto.offset.reset": "earliest",
  });
  const files = { worker, connector: [...connector, ...assignments(catalogOf(run), "iceberg.catalog.")] };
  return Object.entries(files).map(([file, lines]) => {
    writeFileSync(join(folder, file), lines.join("\n"));
    return join(folder, file);
  });
}

/** The seconds from the sink's first message to the snapshot that has its last, and Connect's memory at the end. */
export async function runSink(run: SinkRun): Promise<{ wall: number; memoryMb: number }> {
  const tableArgs = [`bench.${run.name}`, String(run.messages), ...assignments(catalogOf(run))];
  const table = spawn("java", ["-cp", mavenClassPath(SINK_JARS), "bench/IcebergTable.java", ...tableArgs], {
    env: ENV,
    timeout: GIVES_UP_MS,
  });
  const log: string[] = [];
  const told = createInterface(table.stdout)[Symbol.asyncIterator]();
  createInterface(table.stderr).on("line", (line) => log.push(line));
  async function nextTold(): Promise<string> {
    const next = await told.next();
    if (next.done) throw new Error(`The Iceberg sink did not finish:\n${log.slice(-60).join("\n")}`);
    return next.value;
  }
  let connect: ChildProcess | undefined;
  try {
    await nextTold();
    const logging = assignments(
      {
        showDateTime: "true",
        dateTimeFormat: "yyyy-MM-dd'T'HH:mm:ss.SSSXXX",
        "log.org.apache.iceberg.connect": "info",
      },
      "-Dorg.slf4j.simpleLogger.",
    );
    const flags = ["-Xms2g", "-Xmx2g", "-XX:+UseParallelGC", ...logging];
    const [java, ...args] = kafkaProgram("org.apache.kafka.connect.cli.ConnectStandalone", ...flags);
    connect = spawn(java!, [...args, ...(await writeProperties(run))], {
      env: ENV,
      stdio: ["ignore", "ignore", "pipe"],
    });
    connect.once("exit", () => table.kill());
    createInterface(connect.stderr!).on("line", (line) => {
      log.push(line);
      if (line.includes("unrecoverable exception")) setTimeout(() => table.kill(), 1000);
    });
    const end = Number(await nextTold());
    const start = log.map((line) => FIRST_MESSAGE.exec(line)?.[1]).find((time) => time !== undefined);
    if (start === undefined) throw new Error(`The sink did not log its first message:\n${log.join("\n")}`);
    return { wall: (end - Date.parse(start)) / 1000, memoryMb: residentMb(connect.pid!) };
  } finally {
    table.kill();
    if (connect?.kill("SIGKILL")) await once(connect, "exit");
  }
}
