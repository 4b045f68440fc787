// Moves the bytes that a run on MinIO must move, and converts nothing: plain-copy.ts BUCKET KEY FILE...
import { finished } from "node:stream/promises";
import { Client } from "minio";
import { readSettings } from "../src/schema/settings/settings.js";

const [bucket = "", key = "", ...files] = process.argv.slice(2);
const { store } = readSettings(process.env);
if ("folder" in store || store.server.keys === "aws") throw new Error("set the MinIO variables");
const { url, keys } = store.server;
const minio = new Client({
  endPoint: url.hostname,
  port: Number(url.port),
  useSSL: false,
  ...keys,
  partSize: 16 * 2 ** 20,
});

await finished((await minio.getObject(bucket, key)).resume());
for (const [index, file] of files.entries()) await minio.fPutObject(store.bucket, `copy/${index}`, file);
