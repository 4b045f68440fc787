import { randomUUID } from "node:crypto";
import { Readable } from "node:stream";
import { keysUrlOf } from "../clients/oidc.js";
import { FeedbackBroker } from "../clients/rabbitmq.js";
import { HarvesterError, messageOf, type Problem, StoreError, toProblem } from "../lib/problem.js";
import { plural } from "../lib/words.js";
import type { ServiceSettings } from "../schema/settings/service-settings.js";
import type { Settings } from "../schema/settings/settings.js";
import { prepareForWriting } from "../storage/records.js";
import { openStore } from "../storage/stores/open-store.js";

export interface Check {
  name: string;
  state: "ok" | "off" | "failed";
  detail: string;
  problem?: Problem;
}

/** Tries, on each configured server, what a run needs from it. */
export function checkServers(settings: ServiceSettings): Promise<Check[]> {
  return Promise.all([
    checkStore(settings),
    checkBroker(settings),
    checkKafka(settings),
    checkSpark(settings),
    ...checkDocuments(settings),
    ...checkService(settings),
  ]);
}

async function check(name: string, action: () => Promise<string>): Promise<Check> {
  try {
    return { name, state: "ok", detail: await action() };
  } catch (error) {
    const problem = toProblem(error);
    return { name, state: "failed", detail: problem.message, problem };
  }
}

function checkStore(settings: Settings): Promise<Check> {
  return check("store", async () => {
    const store = await openStore(settings.store);
    const [staged, key] = ["staged", "published"].map((name) => `staging/.doctor/${randomUUID()}-${name}`) as [
      string,
      string,
    ];
    const body = Buffer.from("doctor");
    try {
      await prepareForWriting(store);
      await store.stage(staged, [body]);
      await store.abortPromotions(key);
      await store.promote({ staged, bytes: body.length }, key, () => Promise.resolve());
      const listed = (await store.list("staging/.doctor/")).some((object) => object.key === key);
      const same = (await store.get(key))?.equals(body);
      await store.remove(key);
      if (listed && same) return `${store.location} can be written, published to, listed and read`;
      throw new StoreError(
        "STORE_UNSAFE",
        `${store.location} did not show what was just written`,
        "Use a consistent store.",
      );
    } finally {
      store.close();
    }
  });
}

async function checkBroker({ rabbitmqUrl }: Settings): Promise<Check> {
  if (!rabbitmqUrl) return { name: "rabbitmq", state: "off", detail: "set HARVESTER_RABBITMQ_URL to send feedback" };
  const broker = new FeedbackBroker(rabbitmqUrl);
  return check("rabbitmq", async () => {
    await broker.publish([]).finally(() => broker.close());
    return `${broker.location} has the feedback exchange and queue`;
  });
}

function checkDocuments({
  documents: { tikaUrl, ocrUrl, mongoUrl, search },
  store: { originals },
}: Settings): Promise<Check>[] {
  const ifSet = <T>(
    name: string,
    value: T | undefined,
    setting: string,
    action: (value: T) => Promise<string>,
  ): Promise<Check> =>
    value === undefined
      ? Promise.resolve({ name, state: "off", detail: `set ${setting} for documents` })
      : check(name, () => action(value));
  const tikaAt =
    (setting: string) =>
    async (url: URL): Promise<string> => {
      const tika = new (await import("../clients/tika.js")).Tika(url, setting, AbortSignal.timeout(30_000));
      const [version, hasOcr] = await Promise.all([tika.version(), tika.hasOcr()]).finally(() => tika.close());
      return `${url.origin} runs ${version}, ${hasOcr ? "with" : "without"} OCR`;
    };
  const hdfsAt = async (url: URL): Promise<string> => {
    const hdfs = new (await import("../clients/webhdfs.js")).WebHdfs(url);
    const path = `.incoming/${randomUUID()}`;
    await hdfs
      .write(path, () => Readable.from([Buffer.from("doctor")]))
      .then(() => hdfs.remove(path))
      .finally(() => hdfs.close());
    return `${hdfs.root} at ${url.origin} can be written`;
  };
  return [
    ifSet("tika", tikaUrl, "HARVESTER_TIKA_URL", tikaAt("HARVESTER_TIKA_URL")),
    ...(ocrUrl ? [check("ocr", () => tikaAt("HARVESTER_TIKA_OCR_URL")(ocrUrl))] : []),
    ifSet("mongo", mongoUrl, "HARVESTER_MONGO_URL", async (url) => {
      const catalog = new (await import("../documents/catalog/catalog.js")).Catalog(url);
      await catalog.prepare().finally(() => catalog.close());
      return "processed_files has its indexes";
    }),
    ifSet("search", search, "HARVESTER_ELASTICSEARCH_URL", async (settings) => {
      const index = new (await import("../documents/search/search-index.js")).SearchIndex(settings);
      return `${new URL(settings.url).origin} runs ${await index.describe().finally(() => index.close())}`;
    }),
    ...(originals ? [check("hdfs", () => hdfsAt(originals))] : []),
  ];
}

async function checkKafka({ kafka }: Settings): Promise<Check> {
  if (!kafka) return { name: "kafka", state: "off", detail: 'set HARVESTER_KAFKA_BROKERS to use the source "kafka"' };
  const brokers = new (await import("../clients/kafka/brokers.js")).KafkaBrokers(kafka);
  return check("kafka", async () => {
    const count = await brokers.countBrokers().finally(() => brokers.close());
    return `${kafka.brokers.join(", ")} leads to ${plural(count, "broker")}`;
  });
}

async function checkSpark({ spark }: Settings): Promise<Check> {
  if (!spark) return { name: "spark", state: "off", detail: 'set HARVESTER_SPARK_URL to use "engine": "spark"' };
  const { SparkSession } = await import("../clients/spark.js");
  const session = new SparkSession(spark, AbortSignal.timeout(120_000));
  return check("spark", async () => {
    try {
      await session.configure({});
      // The query fails before Spark 4, and on a cluster without hadoop-aws.
      const query = `SELECT version() AS version, is_valid_utf8(''), reflect('java.lang.Class', 'forName', 'org.apache.hadoop.fs.s3a.S3AFileSystem')`;
      const [row] = await session.all<{ version: string }>(query);
      return `${spark.address} runs Spark ${row!.version.split(" ")[0]} with S3 support`;
    } finally {
      await session.close();
    }
  });
}

function checkService({ oidc, consul, port }: ServiceSettings): Promise<Check>[] {
  const issuerAt = (issuer: string): Promise<string> =>
    keysUrlOf(issuer).then(
      (url) => `${issuer} has its keys at ${url.href}`,
      (error: unknown) =>
        Promise.reject(
          new HarvesterError(
            "SERVER_UNAVAILABLE",
            `${issuer} failed: ${messageOf(error)}`,
            "Check HARVESTER_OIDC_ISSUER.",
          ),
        ),
    );
  const agentAt = async (settings: NonNullable<typeof consul>): Promise<string> => {
    await new (await import("../clients/consul.js")).ConsulEntry(settings, port).checkAgent();
    return `${settings.url.origin} answers`;
  };
  return [
    ...(oidc ? [check("oidc", () => issuerAt(oidc.issuer))] : []),
    ...(consul ? [check("consul", () => agentAt(consul))] : []),
  ];
}
