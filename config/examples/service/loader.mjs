// Keeps the PostgreSQL table harvested_records equal to `harvester cat`, from the feedback alone. docs/loader.md gives the rules.
//   DATABASE_URL=postgres://… node loader.mjs      with Harvester's settings for RabbitMQ and MinIO
import { createHash } from "node:crypto";
import process from "node:process";
import { createInterface } from "node:readline";
import { PassThrough, pipeline } from "node:stream";
import { URL } from "node:url";
import { createGunzip } from "node:zlib";
import { connect } from "amqplib";
import { Client } from "minio";
import pg from "pg";

const ROWS_AN_INSERT = 1000;
const { env } = process;

const server = new URL(env.HARVESTER_MINIO_URL);
const minio = new Client({
  endPoint: server.hostname,
  port: Number(server.port) || undefined,
  useSSL: server.protocol === "https:",
  accessKey: env.HARVESTER_MINIO_ACCESS_KEY,
  secretKey: env.HARVESTER_MINIO_SECRET_KEY,
});
// Keys in events are relative to the store, which may be s3://bucket/prefix.
const storePrefix = (/^s3:\/\/[^/]+\/(.+?)\/?$/.exec(env.HARVESTER_STORE ?? "")?.[1] ?? "").replace(/.$/, "$&/");

const database = new pg.Client(env.DATABASE_URL);
await database.connect();
await database.query(`
  CREATE TABLE IF NOT EXISTS harvested_keys (
    key text PRIMARY KEY, commit bigint NOT NULL, is_loaded boolean NOT NULL DEFAULT false, joined_into text
  );
  CREATE INDEX IF NOT EXISTS harvested_keys_joined_into ON harvested_keys (joined_into);
  CREATE TABLE IF NOT EXISTS harvested_records (
    pipeline text, key text, number bigint, record json NOT NULL, PRIMARY KEY (key, number)
  )`);

const connection = await connect(env.HARVESTER_RABBITMQ_URL);
const channel = await connection.createChannel();
// One event at a time. A failure ends the process, and its event comes again at the next start.
await channel.prefetch(1);
await channel.assertQueue("harvester.feedback", { durable: true });
await channel.consume("harvester.feedback", async (message) => {
  const { type, data } = JSON.parse(message.content);
  if (type === "file.ready") await inTransaction(() => fileReady(data));
  if (type === "file.removed") await inTransaction(() => fileRemoved(data));
  if (type === "run.finished") process.stdout.write(`${data.pipeline} ${data.run_id} ${data.state}\n`);
  channel.ack(message);
});

async function inTransaction(work) {
  await database.query("BEGIN");
  await work();
  await database.query("COMMIT");
}

async function fileReady(file) {
  if (file.reason === "compacted") return fileCompacted(file);
  for (const key of file.replaces) if (key !== file.key) await clear(key, file.commit);
  if (await clear(file.key, file.commit)) await reload(file);
}

/** The rows of the joined files stay where they are, and count as the new file's from now on. */
async function fileCompacted(file) {
  const { key, commit, replaces } = file;
  if (!(await advance(key, commit))) return;
  const loaded = await database.query("SELECT FROM harvested_keys WHERE key = ANY ($1) AND is_loaded", [replaces]);
  await database.query(
    "INSERT INTO harvested_keys SELECT unnest($1::text[]), $2 ON CONFLICT (key) DO UPDATE SET commit = $2",
    [replaces, commit],
  );
  const move = "UPDATE harvested_keys SET joined_into = $2 WHERE key = ANY ($1) OR joined_into = ANY ($1)";
  await database.query(move, [replaces, key]);
  await (loaded.rowCount === replaces.length ? markLoaded(key) : reload(file));
}

/** Puts the file's records in the place of its key's rows. */
async function reload(file) {
  await database.query("SAVEPOINT untouched");
  await deleteRows(file.key);
  // A file that is gone or has other bytes was replaced, compacted or removed since, and the event for that is on its way.
  await ((await load(file)) ? markLoaded(file.key) : database.query("ROLLBACK TO untouched"));
}

async function fileRemoved({ key, commit, reason }) {
  if (reason === "compacted") return;
  if (!key.endsWith("/")) return clear(key, commit);
  // A purge removes the whole folder. Its commit then stands for every key that was in it.
  const older = "SELECT key FROM harvested_keys WHERE starts_with(key, $1) AND commit < $2";
  await database.query(`DELETE FROM harvested_records WHERE key IN (${older})`, [key, commit]);
  await database.query(`DELETE FROM harvested_keys WHERE key IN (${older})`, [key, commit]);
  await clear(key, commit);
}

/** Deletes a key's rows, unless this commit or a later one has been applied to it. Returns whether it did. */
async function clear(key, commit) {
  const isNews = await advance(key, commit);
  if (isNews) await deleteRows(key);
  return isNews;
}

/** Notes the commit as the key's latest. Returns false if it or a later one has been applied to the key. */
async function advance(key, commit) {
  const folder = `${key.split("/", 2).join("/")}/`;
  const later = await database.query("SELECT FROM harvested_keys WHERE key IN ($1, $2) AND commit >= $3", [
    key,
    folder,
    commit,
  ]);
  if (later.rowCount > 0) return false;
  await database.query(
    "INSERT INTO harvested_keys VALUES ($1, $2) ON CONFLICT (key) DO UPDATE SET commit = $2, is_loaded = false",
    [key, commit],
  );
  return true;
}

async function deleteRows(key) {
  const keys = "SELECT key FROM harvested_keys WHERE $1 IN (key, joined_into)";
  await database.query(`DELETE FROM harvested_records WHERE key IN (${keys})`, [key]);
}

async function markLoaded(key) {
  await database.query("UPDATE harvested_keys SET is_loaded = true WHERE key = $1", [key]);
}

/** Inserts a file's records. Returns false if the stored file is not the one that the event describes. */
async function load({ pipeline: id, bucket, key, sha256, content }) {
  if (content === "bytes") return true;
  const stored = await minio.getObject(bucket, storePrefix + key).catch((error) => {
    if (error.code !== "NoSuchKey") throw error;
  });
  if (!stored) return false;
  const hash = createHash("sha256");
  const hashed = async function* (chunks) {
    for await (const chunk of chunks) yield (hash.update(chunk), chunk);
  };
  const text = pipeline(stored, hashed, key.endsWith(".gz") ? createGunzip() : new PassThrough(), () => undefined);

  let inserted = 0;
  const rows = [];
  async function insert() {
    const sql =
      "INSERT INTO harvested_records SELECT $1, $2, $3 + n, r::json FROM unnest($4::text[]) WITH ORDINALITY AS t (r, n)";
    await database.query(sql, [id, key, inserted, rows]);
    inserted += rows.splice(0).length;
  }
  // Both formats have one record a line. Its text is kept, since parsing it here would round long numbers.
  for await (const line of createInterface({ input: text })) {
    const isBracket = content === "json" && /^(\[|\])$/.test(line);
    if (!isBracket) rows.push(content === "json" ? line.replace(/,$/, "") : line);
    if (rows.length === ROWS_AN_INSERT) await insert();
  }
  await insert();
  return hash.digest("hex") === sha256;
}
