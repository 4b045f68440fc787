import { createHash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import pRetry from "p-retry";
import { hasSessionEnded, type SparkConnection } from "../clients/spark-connect.js";
import { builtFile } from "../lib/built-file.js";
import { FAILURE_PREFIX } from "./cluster-wire.js";

const PROGRAM = "cli/executor.js";
const ENTRIES = [PROGRAM, "workers/worker.js", "steps/expressions/child.js"];
/** The chunks of those entries. The build puts all the packages that they need into them. */
const CHUNKS = /^(executor|thread|sandbox|load-chunk)\./;
const ARCHIVE = "harvester.zip";
const NODE = "harvester-node";
/** The option of a session that says that its artifacts are uploaded. */
const IS_SHIPPED = "harvester.shipped";
/** A session lasts an hour after its last use by default, so a day has few that have ended. */
const MAX_SESSIONS_A_DAY = 2000;

const SESSION_OPTIONS = {
  // Spark would fill in `${…}` in a query's text.
  "spark.sql.variable.substitute": "false",
  // A cluster's own setting must not change how the command's string is read.
  "spark.sql.parser.escapedStringLiterals": "false",
  // The cache would keep orders, and their keys, in the driver's memory.
  "spark.connect.session.planCache.enabled": "false",
};

/** The files that a task needs, by their paths in the package. */
function engineFiles(): Record<string, Buffer> {
  const filesIn = (folder: string, names: RegExp): string[] =>
    readdirSync(builtFile(folder))
      .filter((name) => names.test(name))
      .sort()
      .map((name) => `${folder}/${name}`);
  const paths = [...ENTRIES, ...filesIn("chunks", CHUNKS), ...filesIn("formats/kernels", /\.wasm$/)];
  return {
    "package.json": readFileSync(builtFile("../package.json")),
    ...Object.fromEntries(paths.map((path) => [`dist/${path}`, readFileSync(builtFile(path))])),
  };
}

/**
 * Joins the session that has this build of the engine, and uploads the engine if no run has yet. Gives the shell command
 * that runs a task. `node` names the executors' own Node. Without it, this process's Node is shipped.
 */
export async function shipEngine(
  spark: SparkConnection,
  node: string | undefined,
  signal: AbortSignal,
): Promise<string> {
  const files = engineFiles();
  // Executors run Linux.
  const shipsNode = node === undefined && process.platform === "linux";
  const build = createHash("sha256").update(shipsNode ? `${process.version} ${process.arch}` : "");
  for (const [path, content] of Object.entries(files)) build.update(path).update(content);
  const folder = await joinSession(spark, build.digest("hex"));

  if ((await spark.option(IS_SHIPPED)) !== "true") {
    const { zipSync } = await import("fflate");
    // Runs may upload at once. Spark fails one of two that store an artifact at the same moment, but accepts it
    // afterwards if its bytes are the same. So the archive has a fixed time, and an upload is tried again.
    const upload = (name: string, content: Uint8Array): Promise<void> =>
      pRetry(() => spark.addArtifact(name, content, signal), { retries: 2, minTimeout: 500, signal });
    await upload(`archives/${ARCHIVE}`, zipSync(files, { level: 0, mtime: "2000-01-01T00:00" }));
    if (shipsNode) await upload(`files/${NODE}`, await readFile(process.execPath));
    await spark.configure({ [IS_SHIPPED]: "true" });
  }
  return commandOf(folder, node === undefined ? [`./${NODE}`, "node"] : [node]);
}

/**
 * Artifacts belong to a session, so runs of one build share a session, whose id they derive from the build. The id of a
 * session that has ended cannot be used again, so they take the day's first that has not. Gives the session's folder.
 */
async function joinSession(spark: SparkConnection, build: string): Promise<string> {
  const day = new Date().toISOString().slice(0, 10);
  for (let number = 1; ; number++) {
    const hex = createHash("sha256").update(`${build} ${day} ${number}`).digest("hex");
    spark.sessionId = hex.replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, "$1-$2-$3-$4-$5");
    try {
      return await spark.configure(SESSION_OPTIONS);
    } catch (error) {
      if (!hasSessionEnded(error) || number === MAX_SESSIONS_A_DAY) throw error;
    }
  }
}

/** Runs the program with the first of `nodes` that starts on the executor, and is new enough. */
function commandOf(folder: string, nodes: string[]): string {
  const quoted = (word: string): string => `'${word.replaceAll("'", `'\\''`)}'`;
  const isSupported = String.raw`^v(20\.(19|[2-9][0-9])|22\.(1[2-9]|[2-9][0-9])|2[3-9]|[3-9][0-9])\.`;
  const complaint = `${FAILURE_PREFIX}the executor has no Node 20.19, 22.12 or later that starts (tried ${nodes.join(", ")})`;
  return [
    // In Spark's local mode, the command starts in the session's folder.
    `cd ${quoted(folder)} 2>/dev/null`,
    `for node in ${nodes.map(quoted).join(" ")}`,
    `do [[ $("$node" --version 2>/dev/null) =~ ${isSupported} ]] && exec "$node" ${ARCHIVE}/dist/${PROGRAM}`,
    "done",
    `echo ${quoted(complaint)} >&2`,
    "exit 1",
  ].join("; ");
}
