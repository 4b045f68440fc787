import { existsSync } from "node:fs";
import { availableParallelism } from "node:os";
import type { HostRule } from "./addresses.js";
import { UsageError } from "./problem.js";
import { DURATION, millisecondsOf } from "./units.js";

/** Every setting, with the text of the reference page. */
export const SETTINGS = {
  HARVESTER_STORE:
    "A folder, or `s3://bucket`. Default: `s3://harvester` when `HARVESTER_MINIO_URL` is set, else `./harvester-data`.",
  HARVESTER_MINIO_URL: "The address of MinIO or another S3 server, such as `http://localhost:9000`.",
  HARVESTER_MINIO_ACCESS_KEY: "The S3 access key.",
  HARVESTER_MINIO_SECRET_KEY: "The S3 secret key.",
  HARVESTER_MINIO_REGION: "The bucket's region. Default: asked of the server.",
  HARVESTER_RABBITMQ_URL: "Where feedback goes, such as `amqp://user:password@localhost:5672`. Default: nowhere.",
  HARVESTER_FEEDBACK_WAIT:
    "How long a finished run waits for a broker that it had reached and then lost. Default: `60s`.",
  HARVESTER_KAFKA_BROKERS: "The platform's Kafka brokers, such as `kafka-1:9092,kafka-2:9092`.",
  HARVESTER_KAFKA_SSL: "`true` if they speak TLS. `NODE_EXTRA_CA_CERTS` names a private CA. Default: `false`.",
  HARVESTER_KAFKA_SASL:
    "How to sign in to them, as `mechanism:user:password` with `plain`, `scram-sha-256` or `scram-sha-512`.",
  HARVESTER_SNS_URL: "An SNS endpoint in place of Amazon's, such as an emulator's.",
  HARVESTER_SNS_ACCESS_KEY:
    "The access key for SNS. Default: the AWS SDK's own search, which includes an instance's role.",
  HARVESTER_SNS_SECRET_KEY: "Its secret key.",
  HARVESTER_TIKA_URL: "Tika server 3, such as `http://localhost:9998`.",
  HARVESTER_TIKA_OCR_URL: "A Tika server that has Tesseract. Default: `HARVESTER_TIKA_URL`.",
  HARVESTER_OCR_LANGUAGES: "Tesseract's languages, such as `eng+deu`. Default: `eng`.",
  HARVESTER_TIKA_CONCURRENCY: "How many documents a run works on at once, and a worker for each action. Default: `4`.",
  HARVESTER_SPEECH_URL: "A Whisper server with the OpenAI transcription API, such as `http://localhost:8000`.",
  HARVESTER_SPEECH_API_KEY: "Its key, if it needs one.",
  HARVESTER_SPEECH_MODEL: "The model to ask for. Default: `whisper-1`.",
  HARVESTER_MONGO_URL:
    "MongoDB, such as `mongodb://user:password@localhost/harvester?tls=true&tlsCAFile=ca.pem`. The database defaults to `harvester`.",
  HARVESTER_ELASTICSEARCH_URL: "Elasticsearch or OpenSearch, such as `https://user:password@localhost:9200`.",
  HARVESTER_ELASTICSEARCH_API_KEY: "An API key, in place of a user and password.",
  HARVESTER_ELASTICSEARCH_CA: "The file of its CA certificate.",
  HARVESTER_ELASTICSEARCH_INDEX: "The alias that is searched. One MongoDB database has one. Default: `harvester`.",
  HARVESTER_OUTAGE_WAIT: "How long a run waits for Tika, MongoDB, Elasticsearch or the speech server. Default: `15m`.",
  HARVESTER_ORIGINALS_URL:
    "A WebHDFS folder for documents' originals, such as `http://namenode:9870/webhdfs/v1/harvester?user.name=harvester`. Default: the store.",
  HARVESTER_SPARK_URL:
    "The Spark Connect server, such as `sc://localhost:15002`. Add `/;use_ssl=true;token=…` where it needs them.",
  HARVESTER_SPARK_MINIO_URL: "MinIO's address as the Spark cluster sees it. Default: `HARVESTER_MINIO_URL`.",
  HARVESTER_THREADS:
    "How many threads convert a large file; `0` converts on the main one. Default: one for each core, up to 4.",
  HARVESTER_LEASE: "How long a silent run keeps its pipeline before another may take over. Default: `30s`.",
  HARVESTER_SECRET_NAME: "The value of `${secret:NAME}` in a config, for any `NAME`.",
  HARVESTER_SECRET_NAME_HOSTS:
    "The hosts for which a tenant's config may use that secret, such as `api.example.com,*.example.org:8443`. Default: none.",
  HARVESTER_ALLOW_HOSTS:
    "Private hosts that tenants' configs may reach, such as `erp.internal:443,*.svc.local,10.2.0.0/16`. Default: none.",
  HARVESTER_ALLOW_TOPICS:
    "The platform's topics that tenants' configs may read, such as `readings,public.*,tenant.{id}.*`. `{id}` is the pipeline's id. Default: none.",
  HARVESTER_ALLOW_PUBLISH:
    "Where tenants' configs may send, such as `queue:review.{id},kafka:events.*,rabbitmq:reviews,sns:arn:aws:sns:*:123456789012:{id}`. Default: nowhere.",
  HARVESTER_HOST: "The address that `serve` listens on, such as `0.0.0.0`. Default: `127.0.0.1`.",
  HARVESTER_PORT: "Its port; `0` takes a free one. Default: `8080`.",
  HARVESTER_API_TOKEN:
    "The bearer token, where there is no `HARVESTER_OIDC_ISSUER`. Default: one that is made at the first start, and that `harvester token` prints.",
  HARVESTER_OIDC_ISSUER:
    "The OpenID Connect issuer whose tokens are accepted, such as `https://sso.example.com/realms/harvester`.",
  HARVESTER_OIDC_AUDIENCE: "The audience that they must name. Default: `harvester`.",
  HARVESTER_OIDC_CLIENT_ID: "The public client with which the console signs people in. Default: `harvester-console`.",
  HARVESTER_OIDC_SCOPES: "The scopes that the console asks for, with spaces between them. Default: `openid`.",
  HARVESTER_ENCRYPTION_KEY:
    "What stored credentials are encrypted under. To change it, give `NEW,OLD` for one start. Default: the S3 secret key, or a file beside a folder store.",
  HARVESTER_JOBS:
    "How many jobs a worker runs at once, beside endless ones. With `0`, a server runs no job at all. Default: `4`.",
  HARVESTER_ENDLESS_JOBS: "How many polling and Kafka pipelines a worker runs at once. Default: `100`.",
  HARVESTER_DRAIN_WAIT: "How long jobs and requests may go on after SIGTERM. Default: `20s`.",
  HARVESTER_MAX_BODY: "The most that pushed records or a sample may hold. Default: `16MB`.",
  HARVESTER_MAX_UPLOAD: "The most that an upload through the server may hold. Default: `100GB`.",
  HARVESTER_RATE_LIMIT: "How many requests a minute one server takes from one client. Default: `6000`.",
  HARVESTER_MINIO_PUBLIC_URL:
    "MinIO's address as clients see it, for presigned uploads. Default: `HARVESTER_MINIO_URL`.",
  HARVESTER_CONSUL_URL: "The Consul agent that `serve` registers with, such as `http://localhost:8500`.",
  HARVESTER_CONSUL_TOKEN: "Its ACL token.",
  HARVESTER_ADVERTISED_HOST:
    "The address that is registered. Default: `HARVESTER_HOST`, or the machine's name if that is every address.",
} as const;

export type SettingName = keyof typeof SETTINGS;
export type Environment = Partial<Record<string, string>>;

export interface S3Settings {
  url: URL;
  accessKey: string;
  secretKey: string;
  region?: string;
}

export type StoreSettings = ({ folder: string } | { bucket: string; server: S3Settings }) & { originals?: URL };

export interface SearchSettings {
  url: string;
  index: string;
  apiKey?: string;
  caFile?: string;
}

export interface SpeechSettings {
  url: URL;
  model: string;
  apiKey?: string;
}

export interface DocumentSettings {
  speech?: SpeechSettings;
  tikaUrl?: URL;
  ocrUrl?: URL;
  ocrLanguages: string;
  concurrency: number;
  mongoUrl?: string;
  search?: SearchSettings;
  outageWaitMs: number;
}

export interface SparkSettings {
  /** `host:port` */
  address: string;
  useSsl: boolean;
  token?: string;
  minioUrl?: string;
}

export const SASL_MECHANISMS = ["plain", "scram-sha-256", "scram-sha-512"];

export interface KafkaSettings {
  brokers: string[];
  ssl?: boolean | { ca?: string; cert?: string; key?: string };
  sasl?: { mechanism: string; username: string; password: string };
  /** Set for a tenant's brokers. */
  allowHosts?: HostRule[];
}

/** What the operator has opened to tenants. */
export interface Trust {
  allowHosts: HostRule[];
  allowTopics: string[];
  allowPublish: string[];
  hostsOfSecret(name: string): HostRule[];
}

export interface SnsSettings {
  url?: URL;
  credentials?: { accessKeyId: string; secretAccessKey: string };
}

export interface Settings {
  sns: SnsSettings;
  store: StoreSettings;
  rabbitmqUrl?: string;
  kafka?: KafkaSettings;
  documents: DocumentSettings;
  spark?: SparkSettings;
  threads: number;
  feedbackWaitMs: number;
  leaseMs: number;
  /** Set where configs are tenants'. */
  trust?: Trust;
  /** A function, so that printing the settings prints no secret. */
  secret(name: string): string | undefined;
}

export const BUCKET_NAME = /^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$/;

/** Turns `HARVESTER_*` variables into settings. No error repeats a value, since it may hold a password. */
export function readSettings(env: Environment): Settings {
  const rabbitmq = env.HARVESTER_RABBITMQ_URL;
  if (rabbitmq && !/^amqps?:$/.test(parseUrl(rabbitmq)?.protocol ?? "")) throw invalid("HARVESTER_RABBITMQ_URL");
  if (!/^(\d\d?)?$/.test(env.HARVESTER_THREADS ?? "")) throw invalid("HARVESTER_THREADS");
  return {
    store: { ...storeSettings(env), originals: webUrl(env, "HARVESTER_ORIGINALS_URL", /\/webhdfs\/v1(\/|$)/) },
    documents: documentSettings(env),
    rabbitmqUrl: rabbitmq || undefined,
    kafka: kafkaSettings(env),
    sns: snsSettings(env),
    spark: sparkSettings(env),
    threads: env.HARVESTER_THREADS ? Number(env.HARVESTER_THREADS) : Math.min(4, availableParallelism()),
    feedbackWaitMs: duration(env, "HARVESTER_FEEDBACK_WAIT", "60s", 0),
    leaseMs: duration(env, "HARVESTER_LEASE", "30s", 100),
    secret: (name) => env[`HARVESTER_SECRET_${name}`],
  };
}

function storeSettings(env: Environment): StoreSettings {
  const store = env.HARVESTER_STORE || (env.HARVESTER_MINIO_URL ? "s3://harvester" : "./harvester-data");
  if (!store.includes("://")) return { folder: store };
  const bucket = /^s3:\/\/([^/]+)\/?$/.exec(store)?.[1] ?? "";
  if (!BUCKET_NAME.test(bucket)) throw invalid("HARVESTER_STORE");

  const required = (name: SettingName): string => requireSetting(env[name] || undefined, name, "an S3 store");
  const url = parseUrl(required("HARVESTER_MINIO_URL"));
  if (!url || !/^https?:$/.test(url.protocol) || url.href !== `${url.origin}/`) throw invalid("HARVESTER_MINIO_URL");
  const accessKey = required("HARVESTER_MINIO_ACCESS_KEY");
  const secretKey = required("HARVESTER_MINIO_SECRET_KEY");
  return { bucket, server: { url, accessKey, secretKey, region: env.HARVESTER_MINIO_REGION || undefined } };
}

function documentSettings(env: Environment): DocumentSettings {
  const url = webUrl(env, "HARVESTER_ELASTICSEARCH_URL")?.href;
  const caFile = env.HARVESTER_ELASTICSEARCH_CA || undefined;
  if (caFile && !existsSync(caFile)) throw invalid("HARVESTER_ELASTICSEARCH_CA");
  const index = matching(env, "HARVESTER_ELASTICSEARCH_INDEX", /^[a-z0-9][a-z0-9_-]*$/) ?? "harvester";
  const speechUrl = webUrl(env, "HARVESTER_SPEECH_URL");
  return {
    speech: speechUrl && {
      url: speechUrl,
      model: env.HARVESTER_SPEECH_MODEL || "whisper-1",
      apiKey: matching(env, "HARVESTER_SPEECH_API_KEY", /^[!-~]+$/),
    },
    tikaUrl: webUrl(env, "HARVESTER_TIKA_URL"),
    ocrUrl: webUrl(env, "HARVESTER_TIKA_OCR_URL"),
    ocrLanguages: matching(env, "HARVESTER_OCR_LANGUAGES", /^[\w/]+(\+[\w/]+)*$/) ?? "eng",
    concurrency: Number(matching(env, "HARVESTER_TIKA_CONCURRENCY", /^[1-9]\d?$/) ?? 4),
    mongoUrl: matching(env, "HARVESTER_MONGO_URL", /^mongodb(\+srv)?:\/\//),
    search:
      url === undefined ? undefined : { url, index, caFile, apiKey: env.HARVESTER_ELASTICSEARCH_API_KEY || undefined },
    outageWaitMs: duration(env, "HARVESTER_OUTAGE_WAIT", "15m", 0),
  };
}

export function matching(env: Environment, name: SettingName, pattern: RegExp): string | undefined {
  if (env[name] && !pattern.test(env[name])) throw invalid(name);
  return env[name] || undefined;
}

export function webUrl(env: Environment, name: SettingName, path = /^/): URL | undefined {
  const url = parseUrl(env[name] ?? "");
  if (env[name] && !(url && /^https?:$/.test(url.protocol) && path.test(url.pathname))) throw invalid(name);
  return url;
}

export function requireSetting<T>(value: T | undefined, name: SettingName, purpose: string): T {
  if (value !== undefined) return value;
  throw new UsageError("SETTING_MISSING", `${name} is not set, and is needed for ${purpose}`, SETTINGS[name]);
}

/** Undefined unless the text is a list of `host:port`. */
export function brokersIn(text: string): string[] | undefined {
  const brokers = text.split(",").map((broker) => broker.trim());
  return brokers.every((broker) => /^[\w.-]+:\d+$/.test(broker) && URL.canParse(`kafka://${broker}`))
    ? brokers
    : undefined;
}

function kafkaSettings({
  HARVESTER_KAFKA_BROKERS: list,
  HARVESTER_KAFKA_SSL: ssl,
  HARVESTER_KAFKA_SASL: login,
}: Environment): KafkaSettings | undefined {
  if (!list) return undefined;
  const brokers = brokersIn(list);
  const [, mechanism = "", username = "", password = ""] = /^([^:]+):([^:]+):(.+)$/.exec(login ?? "") ?? [];
  if (!brokers) throw invalid("HARVESTER_KAFKA_BROKERS");
  if (!/^(true|false|)$/.test(ssl ?? "")) throw invalid("HARVESTER_KAFKA_SSL");
  if (login && !SASL_MECHANISMS.includes(mechanism.toLowerCase())) throw invalid("HARVESTER_KAFKA_SASL");
  return {
    brokers,
    ssl: ssl === "true",
    sasl: login ? { mechanism: mechanism.toLowerCase(), username, password } : undefined,
  };
}

function snsSettings(env: Environment): SnsSettings {
  const url = webUrl(env, "HARVESTER_SNS_URL");
  // A role's credentials are for Amazon alone.
  if (!url && !env.HARVESTER_SNS_ACCESS_KEY && !env.HARVESTER_SNS_SECRET_KEY) return {};
  const required = (name: SettingName): string =>
    requireSetting(env[name] || undefined, name, "the other HARVESTER_SNS_ settings");
  return {
    url,
    credentials: {
      accessKeyId: required("HARVESTER_SNS_ACCESS_KEY"),
      secretAccessKey: required("HARVESTER_SNS_SECRET_KEY"),
    },
  };
}

function sparkSettings({
  HARVESTER_SPARK_URL: text,
  HARVESTER_SPARK_MINIO_URL: minioUrl,
}: Environment): SparkSettings | undefined {
  if (!text) return undefined;
  const url = parseUrl(text);
  if (url?.protocol !== "sc:" || !url.hostname) throw invalid("HARVESTER_SPARK_URL");
  if (minioUrl && !/^https?:$/.test(parseUrl(minioUrl)?.protocol ?? "")) throw invalid("HARVESTER_SPARK_MINIO_URL");
  const options = new URLSearchParams(url.pathname.slice(1).replaceAll("+", "%2B").replaceAll(";", "&"));
  const address = `${url.hostname}:${url.port || 15002}`;
  return {
    address,
    useSsl: options.get("use_ssl") === "true",
    token: options.get("token") ?? undefined,
    minioUrl: minioUrl || undefined,
  };
}

export function duration(env: Environment, name: SettingName, fallback: string, leastMs: number): number {
  const text = env[name] || fallback;
  if (!DURATION.test(text) || millisecondsOf(text) < leastMs) throw invalid(name);
  return millisecondsOf(text);
}

function parseUrl(text: string): URL | undefined {
  return URL.canParse(text) ? new URL(text) : undefined;
}

export function invalid(name: SettingName): UsageError {
  return new UsageError("SETTING_INVALID", `${name} is not valid`, SETTINGS[name]);
}
