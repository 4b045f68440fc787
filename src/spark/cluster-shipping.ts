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
/** What a task reports, in place of its work, from an executor that has no copy of this process's Node. */
const NEEDS_NODE = "needs-node";
/** The option of a session that says that the engine is uploaded. */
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

/** Runs a task by sending a shell command with `send`, and gives the lines that it printed. */
export type ShippedEngine = (send: (command: string) => Promise<string[]>) => Promise<string[]>;

/**
 * Joins the session that has this build of the engine, and uploads the engine if no run has yet. `node` names the
 * executors' own Node. Without it, this process's Node is shipped to executors that lack it.
 */
export async function shipEngine(
  spark: SparkConnection,
  node: string | undefined,
  signal: AbortSignal,
): Promise<ShippedEngine> {
  const files = engineFiles();
  const build = createHash("sha256").update(nodeBuild());
  for (const [path, content] of Object.entries(files)) build.update(path).update(content);
  const folder = await joinSession(spark, build.digest("hex"));
  // Runs may upload at once. Spark fails one of two that store an artifact at the same moment, but accepts it
  // afterwards if its bytes are the same. So the archive has a fixed time, and an upload is tried again.
  const upload = (name: string, content: Uint8Array): Promise<void> =>
    pRetry(() => spark.addArtifact(name, content, signal), { retries: 2, minTimeout: 500, signal });

  if ((await spark.option(IS_SHIPPED)) !== "true") {
    const { zipSync } = await import("fflate");
    await upload(`archives/${ARCHIVE}`, zipSync(files, { level: 0, mtime: "2000-01-01T00:00" }));
    await spark.configure({ [IS_SHIPPED]: "true" });
  }
  // Executors run Linux.
  if (node !== undefined || process.platform !== "linux") {
    const nodes = [node ?? "node"];
    return (send) => send(script(inFolder(folder), runWithFirstOf(nodes), complaintAbout(nodes)));
  }
  return withOwnNode(folder, async () => upload(`files/${NODE}`, await readFile(process.execPath)));
}

function nodeBuild(): string {
  return `${process.version}-${process.arch}`;
}

/**
 * Spark keeps each session's files on disk until it stops, and Node is large. So an executor keeps a link to it above the
 * session's folder, and Node is uploaded only when a task finds none there.
 */
function withOwnNode(folder: string, upload: () => Promise<void>): ShippedEngine {
  const kept = `../${NODE}-${nodeBuild()}`;
  const shipped = `./${NODE}`;
  const start = script(inFolder(folder), `${shipped} --version &>/dev/null && ln -L ${shipped} ${kept} 2>/dev/null`);
  const asking = script(start, runWithFirstOf([kept, shipped]), "cat >/dev/null", `echo ${NEEDS_NODE}`);
  const insisting = script(start, runWithFirstOf([kept, shipped, "node"]), complaintAbout([shipped, "node"]));
  let uploaded: Promise<void> | undefined;
  return async (send) => {
    if (!uploaded) {
      const lines = await send(asking);
      if (lines[0] !== NEEDS_NODE) return lines;
    }
    await (uploaded ??= upload());
    return send(insisting);
  };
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

function script(...commands: string[]): string {
  return commands.join("; ");
}

function quoted(word: string): string {
  return `'${word.replaceAll("'", `'\\''`)}'`;
}

/** In Spark's local mode, a command starts in the session's folder already. */
function inFolder(folder: string): string {
  return `cd ${quoted(folder)} 2>/dev/null`;
}

/** Runs the program with the first of `nodes` that starts on the executor, and is new enough. */
function runWithFirstOf(nodes: string[]): string {
  const isSupported = String.raw`^v(20\.(19|[2-9][0-9])|22\.(1[2-9]|[2-9][0-9])|2[3-9]|[3-9][0-9])\.`;
  return script(
    `for node in ${nodes.map(quoted).join(" ")}`,
    `do [[ $("$node" --version 2>/dev/null) =~ ${isSupported} ]] && exec "$node" ${ARCHIVE}/dist/${PROGRAM}`,
    "done",
  );
}

function complaintAbout(nodes: string[]): string {
  const complaint = `${FAILURE_PREFIX}the executor has no Node 20.19, 22.12 or later that starts (tried ${nodes.join(", ")})`;
  return script(`echo ${quoted(complaint)} >&2`, "exit 1");
}
