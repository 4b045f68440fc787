import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { schemaOfLines } from "../../src/formats/record-schema/reference.js";
import { decodeOutput, stageLines } from "../../src/outputs/output.js";
import { parquetTypesOf } from "../../src/outputs/parquet/choose-types.js";
import { retype } from "../../src/outputs/stage-parquet.js";

export const linesOf = (records) => Buffer.from(records.map((record) => `${record}\n`).join(""));
export const chosenFor = (records, pins?) => parquetTypesOf(schemaOfLines(linesOf(records)), pins);

async function staged(run) {
  const chunks = [];
  const part = await run(async (body) => {
    for await (const chunk of body) chunks.push(Buffer.from(chunk));
    return { staged: "", bytes: 0, sha256: "" };
  });
  return { ...part, file: Buffer.concat(chunks) };
}

export function written(blocks, { compression = "snappy", ...options } = {}) {
  return staged((stage) => stageLines(stage, Readable.from(blocks), { format: "parquet", compression }, options));
}

export const retyped = (file, types) => staged((stage) => retype(stage, Readable.from([file]), types));

export async function readBack(file) {
  const lines = await buffer(decodeOutput(Readable.from([file]), { content: "parquet", gzip: false }));
  return lines.toString().split("\n").slice(0, -1);
}
