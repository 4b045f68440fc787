import { SparkSession } from "../clients/spark.js";
import { openContent } from "../formats/content.js";
import { identify, wrongFormat } from "../formats/identify.js";
import { partitionsOf } from "../formats/partitions.js";
import { inboxOf } from "../handlers/file.js";
import { MIB } from "../lib/limits.js";
import { codeOf, HarvesterError, messageOf } from "../lib/problem.js";
import { stageEmpty } from "../outputs/output.js";
import { RejectFile, storedReject } from "../outputs/staging.js";
import { type ConversionTask, type Converted, convertLocally } from "../run/conversion.js";
import { RejectLimit } from "../run/reject-limit.js";
import { outputOf } from "../schema/config/config.js";
import type { S3Settings, SparkSettings } from "../schema/settings/settings.js";
import { countsOf, recordsIn } from "../schema/stored/counts.js";
import type { StagedPart } from "../schema/stored/log.js";
import { objectChanged } from "../storage/stores/store.js";
import { planCsv } from "./csv.js";
import { NotForSpark, type SparkJob, type SparkPlan } from "./job.js";
import { planParquet, UNFAITHFUL } from "./parquet.js";

// Set for the session, so that no setting of the cluster's can change a value.
const SESSION = {
  "spark.sql.session.timeZone": "UTC",
  "spark.sql.ansi.enabled": true,
  "spark.sql.caseSensitive": true,
  "spark.sql.variable.substitute": false,
  "spark.sql.chunkBase64String.enabled": false,
  "spark.sql.parquet.binaryAsString": false,
  "spark.sql.parquet.datetimeRebaseModeInRead": "CORRECTED",
  "spark.sql.parquet.int96RebaseModeInRead": "CORRECTED",
  "spark.sql.files.ignoreCorruptFiles": false,
  "spark.sql.files.ignoreMissingFiles": false,
  // Line numbers come from partitions, which must not change as executors come and go.
  "spark.sql.files.minPartitionNum": 1,
  "spark.sql.files.openCostInBytes": 0,
};
/** Spark's errors that are about the file, and not about the cluster. */
const UNREADABLE = new RegExp(
  `${UNFAITHFUL}|PARQUET_TYPE_|COLUMN_ALREADY_EXISTS|UNABLE_TO_INFER_SCHEMA|PATH_NOT_FOUND|FAILED_READ_FILE|URISyntaxException`,
);

/**
 * Converts a source file on the cluster. Falls back to local conversion, with a notice, if Spark cannot produce the
 * same records.
 */
export async function convertOnSpark(task: ConversionTask): Promise<Converted> {
  const { settings, signal } = task.session;
  if (!settings.spark || "folder" in settings.store) {
    const hint = 'Set HARVESTER_SPARK_URL and an S3 store that the cluster can reach, or use "engine": "local".';
    throw new HarvesterError(
      "SETTING_MISSING",
      `the engine "spark" has no ${settings.spark ? "S3 store" : "cluster"}`,
      hint,
    );
  }
  const { server, bucket, prefix } = settings.store;
  const keys = server.keys === "aws" ? undefined : server.keys;
  const secrets = [keys?.secretKey, keys?.sessionToken].filter((secret) => secret !== undefined);
  const spark = new SparkSession(settings.spark, signal, secrets);
  let reason: string;
  try {
    const access = s3aOptions(server, settings.spark);
    return await new SparkConversion(task, spark, access, `s3a://${bucket}/${prefix}`).run();
  } catch (error) {
    const isAboutFile = codeOf(error) === "SPARK_FAILED" && UNREADABLE.test(messageOf(error));
    if (!(error instanceof NotForSpark) && !isAboutFile) throw error;
    reason =
      error instanceof NotForSpark
        ? error.message
        : `Spark cannot read it, or not every value exactly (${UNREADABLE.exec(messageOf(error))![0]})`;
  } finally {
    await spark.close();
  }
  return {
    ...(await convertLocally(task)),
    notice: { code: "SPARK_NOT_USED", message: `It was converted locally, because ${reason}.` },
  };
}

function s3aOptions(
  { url, keys, region = "us-east-1" }: S3Settings,
  { minioUrl }: SparkSettings,
): Record<string, string> {
  const address = {
    "fs.s3a.endpoint": minioUrl ?? url.origin,
    "fs.s3a.endpoint.region": region,
    "fs.s3a.path.style.access": "true",
  };
  // A role's keys could expire in the middle of a query, so the cluster uses credentials of its own.
  if (keys === "aws") return address;
  const { accessKey, secretKey, sessionToken } = keys;
  const options = {
    ...address,
    "fs.s3a.access.key": accessKey,
    "fs.s3a.secret.key": secretKey,
    "fs.s3a.aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
  };
  if (!sessionToken) return options;
  return {
    ...options,
    "fs.s3a.session.token": sessionToken,
    "fs.s3a.aws.credentials.provider": "org.apache.hadoop.fs.s3a.TemporaryAWSCredentialsProvider",
    // Hadoop caches a bucket's file system with the first keys that it was given, and would use them after they expire.
    "fs.s3a.impl.disable.cache": "true",
  };
}

class SparkConversion {
  private readonly staging: string;

  constructor(
    private readonly task: ConversionTask,
    private readonly spark: SparkSession,
    private readonly access: Record<string, string>,
    private readonly storeUrl: string,
  ) {
    this.staging = `${task.session.writer.newStagingKey()}/`;
  }

  async run(): Promise<Converted> {
    const { config, session, sourceFile } = this.task;
    const plan = await this.plan();
    const limit = new RejectLimit(config.max_rejects);
    limit.add(plan.records, plan.rejects);
    limit.end();
    const parts = await this.write(plan);
    if (recordsIn(parts) !== plan.records)
      throw new NotForSpark(`Spark wrote ${recordsIn(parts)} of its ${plan.records} records`);
    if ((await inboxOf(config, session.store).store.stat(sourceFile.name))?.version !== sourceFile.version)
      throw objectChanged(sourceFile.name);
    this.task.onRecords(plan.records);

    const rejectFile = new RejectFile(session.stage);
    await rejectFile.add(plan.rejects.map((reject, i) => storedReject(sourceFile.name, i, reject)));
    const staged = await rejectFile.end();
    const rejects = staged ? [staged] : [];
    // `read` comes from Spark's survey of the source. The parts' lines were counted by a separate query.
    const read = plan.records + plan.rejects.length;
    return { parts, rejects, counts: countsOf(parts, rejects, { read, skipped: 0 }) };
  }

  private async plan(): Promise<SparkPlan> {
    const { task, spark, access } = this;
    const { config, session, sourceFile } = task;
    const readContext = task.open();
    const { format, encoding } = readContext.options;
    const output = outputOf(config);
    if (format !== "csv" && format !== "parquet") throw new NotForSpark("Spark is used for CSV and Parquet only");
    if (config.contract) throw new NotForSpark("Spark cannot check a contract");
    if (session.erasures) throw new NotForSpark("Spark cannot leave out erased values");
    if (config.explode) throw new NotForSpark("Spark cannot explode records");
    if (config.enrich) throw new NotForSpark("Spark cannot enrich records");
    if (config.filter ?? config.transform) throw new NotForSpark("Spark cannot run expressions");
    if (output.format !== "jsonl") throw new NotForSpark("Spark writes JSON Lines only");
    if (partitionsOf(sourceFile.name).length > 0) throw new NotForSpark("it lies in key=value folders");
    const content = await openContent(sourceFile.input);
    const identity = await identify(content, encoding, readContext.notify, readContext.inferred.encoding);
    if (identity.format !== format) throw wrongFormat(format, identity);
    if (content.gzipped) throw new NotForSpark("a gzip file cannot be split");

    // A partition's records should about fill a part, and a file should keep several executors busy.
    const partitionBytes = Math.ceil(
      Math.min(output.partBytes! / 3, 128 * MIB, Math.max(16 * MIB, sourceFile.input.size / 8)),
    );
    const shufflePartitions = Math.max(2, Math.ceil(sourceFile.input.size / partitionBytes));
    await spark.configure({
      ...SESSION,
      "spark.sql.files.maxPartitionBytes": partitionBytes,
      "spark.sql.shuffle.partitions": shufflePartitions,
    });
    // Spark treats a path as a glob, so glob characters are escaped.
    const path = `s3a://${inboxOf(config, session.store).bucket}/${sourceFile.name.replace(/[\\*?[\]{}]/g, "\\$&")}`;
    const job: SparkJob = {
      ...task,
      spark,
      readContext,
      upload: (as, options) => ({ format: as, paths: [path], options: { ...access, ...options } }),
      share: async (name, schema, lines) => {
        await session.store.put(`${this.staging}${name}.jsonl`, [Buffer.from(`${lines.join("\n")}\n`)]);
        await spark.view(name, {
          format: "json",
          schema,
          paths: [this.urlOf(`${name}.jsonl`)],
          options: { ...access, mode: "FAILFAST" },
        });
      },
    };
    return format === "csv" ? planCsv(job, identity.text!) : planParquet(job);
  }

  /** Writes the parts. Spark also counts and hashes them, so their bytes never pass through this process. */
  private async write({ query, records, bytesPerRecord }: SparkPlan): Promise<StagedPart[]> {
    const { spark, access } = this;
    const { config, session } = this.task;
    const output = outputOf(config);
    if (records === 0) return [await stageEmpty(session.stage, output)];
    const folder = this.urlOf("parts");
    await spark.writeLines(query, folder, {
      ...access,
      compression: output.compression,
      maxRecordsPerFile: String(Math.ceil(output.partBytes! / bytesPerRecord)),
      // Each rename is a copy on S3, and version 2 renames less. The commit log, not Hadoop's committer, makes the
      // output atomic.
      "mapreduce.fileoutputcommitter.algorithm.version": "2",
    });
    await spark.view("written", { format: "text", paths: [folder], options: { ...access, lineSep: "\n" } });
    await spark.view("files", { format: "binaryFile", paths: [folder], options: access });
    const counts = await spark.all<{ name: string; records: number }>(
      "SELECT name, count(*) AS records FROM (SELECT substring_index(input_file_name(), '/', -1) AS name FROM written) GROUP BY name",
    );
    const files = await spark.all<{ name: string; bytes: number; sha256: string }>(
      "SELECT substring_index(path, '/', -1) AS name, length AS bytes, sha2(content, 256) AS sha256 FROM files",
    );
    const byName = new Map(files.map((file) => [file.name, file]));
    const placeOf = (name: string): number[] => /^part-(\d+)-.*c(\d+)\./.exec(name)!.slice(1).map(Number);
    return counts
      .map(({ name, records }) => ({ ...byName.get(name)!, records, place: placeOf(name) }))
      .sort((a, b) => a.place[0]! - b.place[0]! || a.place[1]! - b.place[1]!)
      .map(({ name, records, bytes, sha256 }) => ({
        staged: `${this.staging}parts/${name}`,
        whole: true,
        records,
        bytes,
        sha256,
      }));
  }

  private urlOf(name: string): string {
    return `${this.storeUrl}${this.staging}${name}`;
  }
}
