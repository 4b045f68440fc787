import { copyInto } from "../../lib/chunks.js";
import {
  compact,
  type Field,
  fieldOf,
  MAX_DIGITS,
  MAX_OPTIONAL_FIELDS,
  objectOf,
  type RecordSchema,
  type StringSchema,
  type ValueSchema,
  valuesOf,
  widen,
} from "../../schema/stored/record-schema.js";
import { LF } from "../ascii.js";
import { growTo, loadKernel } from "../kernel.js";
import * as at from "./kernel-layout.js";

interface Kernel {
  memory: WebAssembly.Memory;
  reset(maxOptionalFields: number): number;
  observe(length: number): number;
}

/** Lines are copied to the kernel in pieces that stay in the processor's cache. */
const PIECE_BYTES = 64 * 1024;

let kernel: Kernel | undefined;
let memory: Buffer = Buffer.alloc(0);

/**
 * The schema of whole lines, as the reference gives it. Undefined where the kernel gives up: at very many places or
 * levels, or at a key that is spelled in two ways.
 */
export function schemaByKernel(lines: Buffer): RecordSchema | undefined {
  kernel ??= loadKernel("record-schema") as Kernel;
  reserve(PIECE_BYTES);
  const root = kernel.reset(MAX_OPTIONAL_FIELDS);
  for (let start = 0; start < lines.length;) {
    const end = lines.indexOf(LF, start + PIECE_BYTES) + 1 || lines.length;
    reserve(end - start);
    if (!kernel.observe(copyInto(memory, at.INPUT, lines.subarray(start, end)))) return undefined;
    start = end;
  }
  const tree = new Tree();
  const schema = tree.schemaOf(root);
  return tree.hasRespelledKey ? undefined : schema;
}

function reserve(inputBytes: number): void {
  const needed = at.INPUT + inputBytes + 2 * at.PADDING;
  if (memory.length >= needed) return;
  growTo(kernel!.memory, needed);
  memory = Buffer.from(kernel!.memory.buffer);
}

function read(node: number, field: number): number {
  return memory.readInt32LE(node + field);
}

function flagOf(node: number, flags: number): true | undefined {
  return read(node, at.FLAGS) & flags ? true : undefined;
}

/** Reads the kernel's nodes. */
class Tree {
  hasRespelledKey = false;

  schemaOf(node: number): ValueSchema {
    const items = read(node, at.ITEMS);
    return compact({
      null: flagOf(node, at.NULL),
      boolean: flagOf(node, at.BOOLEAN),
      number: numberOf(node),
      string: stringOf(node),
      array: items === 0 ? undefined : { items: this.schemaOf(items) },
      object: this.objectOf(node),
    });
  }

  private objectOf(node: number): ValueSchema["object"] {
    const objects = read(node, at.OBJECTS);
    if (objects === 0) return undefined;
    const fields: Field[] = [];
    for (let member = read(node, at.FIRST_MEMBER); member !== 0; member = read(member, at.NEXT)) {
      const key = read(member, at.KEY_AT);
      const name = JSON.parse(memory.toString("utf8", key, key + read(member, at.KEY_LENGTH))) as string;
      fields.push(fieldOf(name, this.schemaOf(member), read(member, at.COUNT) < objects));
    }
    this.hasRespelledKey ||= new Set(fields.map(({ name }) => name)).size < fields.length;
    const others = read(node, at.OTHERS);
    return others === 0 ? objectOf(fields) : { values: widen(valuesOf({ fields }), this.schemaOf(others)) };
  }
}

function numberOf(node: number): ValueSchema["number"] {
  if (!flagOf(node, at.NUMBER)) return undefined;
  return compact({
    digits: Math.min(MAX_DIGITS, read(node, at.DIGITS)),
    scale: Math.min(MAX_DIGITS, read(node, at.SCALE)),
    fraction: flagOf(node, at.FRACTION),
    beyondInt64: flagOf(node, at.BEYOND_INT64),
  });
}

function stringOf(node: number): StringSchema | undefined {
  if (flagOf(node, at.TEXT)) return { text: true };
  const date = flagOf(node, at.DATE);
  if (!flagOf(node, at.UTC | at.OFFSET | at.LOCAL)) return date && { date };
  const timestamp = compact({
    precision: read(node, at.PRECISION),
    utc: flagOf(node, at.UTC),
    offset: flagOf(node, at.OFFSET),
    local: flagOf(node, at.LOCAL),
    beyondNanos: flagOf(node, at.BEYOND_NANOS),
    informal: flagOf(node, at.INFORMAL),
  });
  return compact({ date, timestamp });
}
