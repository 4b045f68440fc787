import { execFile } from "node:child_process";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect } from "vitest";
import { footerOf } from "../../src/outputs/parquet/files.js";
import { apiWorld } from "./api.js";
import { expectSound } from "./removal.js";
import { analystsPython } from "./python.js";
import { newWorld, scratchFolder } from "./world.js";

export const PARQUET = { output: { format: "parquet" } };
export const lines = (...records) => records.map((record) => `${record}\n`).join("");

/** Each number is given as its digits, without the zeros that its type adds. A null is left out. */
const READ_FOLDERS = `
import decimal, json, sys, duckdb, pyarrow.parquet
def plain(value):
    if isinstance(value, dict): return {key: plain(one) for key, one in value.items() if one is not None}
    if isinstance(value, list): return [plain(one) for one in value]
    if isinstance(value, decimal.Decimal): return format(value, "f").rstrip("0").rstrip(".") if value.as_tuple().exponent else str(value)
    return str(value)
def with_duckdb(folder):
    result = duckdb.sql(f"from '{folder}/**/*.parquet'")
    return [dict(zip(result.columns, row)) for row in result.fetchall()]
def with_pyarrow(folder):
    return pyarrow.parquet.read_table(folder).to_pylist()
def rows(read, folder):
    try: return sorted(plain(read(folder)), key=lambda row: int(row["id"]))
    except Exception as error: return repr(error)
print(json.dumps([{"pyarrow": rows(with_pyarrow, folder), "duckdb": rows(with_duckdb, folder)} for folder in sys.argv[1:]]))
`;

/** What pyarrow and DuckDB give for each whole folder with their default options, by `id`, or their errors. */
export async function readFolders(folders) {
  const python = analystsPython();
  return JSON.parse((await promisify(execFile)(python, ["-c", READ_FOLDERS, ...folders])).stdout);
}

/** A copy of the pipeline's folder as it is now. */
export function snapshotOf({ store, id }) {
  const copy = scratchFolder();
  cpSync(join(store.location, "harvest", id), copy, { recursive: true });
  return copy;
}

/** The top-level columns' types, which all files must share, by name. */
export async function typesOf(world) {
  const all = [];
  for (const object of await world.store.list(`harvest/${world.id}/`))
    all.push((await footerOf(world.store.read(object))).types);
  expect(all).toEqual(all.map(() => all[0]));
  await expectSound(world);
  const nameOf = ({ type, precision, scale }) => (precision ? `${type}(${precision},${scale})` : type);
  return Object.fromEntries(all[0].fields.map(({ name, type }) => [name, nameOf(type)]));
}

/** `poll` stores these records as one batch of a stream. */
export async function streamWorld(options) {
  let due = [];
  const world = await apiWorld((_request, _number, answer) => void answer.end(`[${due.splice(0).join()}]`), options);
  function poll(records, { source, ...rest } = {}, runOptions) {
    due = [...records];
    return world.run(source, { ...PARQUET, ...rest }, runOptions);
  }
  return { ...world, poll };
}

/** `harvest` uploads these files of JSON Lines, and runs. */
export async function filesWorld(kind) {
  const world = await newWorld(kind);
  const changesOf = ({ source, ...rest } = {}) => ({ ...PARQUET, source: { format: "json", ...source }, ...rest });
  async function harvest(files, changes, options) {
    for (const [name, records] of Object.entries(files)) await world.upload(name, lines(...records));
    return world.run(changesOf(changes), options);
  }
  return { ...world, harvest, config: (changes) => world.config(changesOf(changes)) };
}

export async function rewrittenFilesIn(world) {
  const changes = (await world.log()).flatMap((entry) => entry.changes ?? []);
  return changes.filter(({ reason }) => reason === "compacted").flatMap(({ files }) => files).length;
}
