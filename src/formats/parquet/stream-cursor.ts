import { LIMITS } from "../../lib/limits.js";
import type { OutputBuffer } from "../../workers/output-buffer.js";
import { type Cursor, RecordTooLarge } from "./cursor.js";
import type { Workspace } from "./json-values.js";
import { LeafStream } from "./leaf-stream.js";
import { type MaxLevels, type PageSource, readerOf } from "./pages.js";
import { appendBytes } from "./plain-values.js";
import { type LeafColumn, leavesIn, type Shape } from "./shape.js";
import { InvalidValue } from "./values.js";

type Write = (out: OutputBuffer) => void;

const COMMA = 0x2c;
const writeNull = constant("null");

/**
 * Writes a column of any shape straight from the levels of its leaves. It builds no values, and never decodes a whole
 * page, so it also reads flat columns whose pages are large.
 */
export class StreamCursor implements Cursor {
  private readonly streams: Map<LeafColumn, LeafStream>;
  private readonly leaves: LeafStream[];
  private readonly writeRow: Write;
  private row = 0;
  /** The length of the output past which the row is too large. */
  private maxLength = 0;

  constructor(shape: Shape, sources: Map<string, PageSource>, workspace: Workspace) {
    this.streams = new Map(
      leavesIn(shape).map((leaf) => [leaf, new LeafStream(workspace, sources.get(leaf.id)!, leaf)]),
    );
    this.leaves = [...this.streams.values()];
    this.writeRow = this.writerOf(shape);
  }

  /** Must be called at the start of each job. */
  seek(row: number): void {
    this.row = row;
    for (const leaf of this.leaves) leaf.seek(row);
  }

  write(out: OutputBuffer): void {
    for (const leaf of this.leaves) leaf.expectRow(this.row);
    this.row++;
    this.maxLength = out.length + LIMITS.recordBytes;
    try {
      this.writeRow(out);
    } catch (error) {
      if (error instanceof InvalidValue) this.seek(this.row);
      throw error;
    }
  }

  private writerOf(shape: Shape): Write {
    switch (shape.kind) {
      case "leaf": {
        const stream = this.streams.get(shape)!;
        return (out) => stream.writeValue(out);
      }
      case "constant":
        return constant(shape.json);
      case "nullable":
        return this.nullable(shape.levels, shape.value);
      case "list":
        return this.repeated(shape, "[]", this.writerOf(shape.item));
      case "map":
        return this.map(shape);
      case "struct":
        return this.struct(shape.members);
    }
  }

  /** Any leaf under a field tells whether the field is null or empty, and whether it has another item. */
  private streamsIn(shape: Shape): LeafStream[] {
    return leavesIn(shape).map((leaf) => this.streams.get(leaf)!);
  }

  private nullable({ definition }: MaxLevels, value: Shape): Write {
    const writeValue = this.writerOf(value);
    const leaves = this.streamsIn(value);
    const first = leaves[0]!;
    return (out) => {
      if (first.definition() >= definition) return writeValue(out);
      for (const leaf of leaves) leaf.passEmpty();
      writeNull(out);
    };
  }

  private repeated(shape: Shape & { levels: MaxLevels }, brackets: "[]" | "{}", writeItem: Write): Write {
    const { definition, repetition } = shape.levels;
    const leaves = this.streamsIn(shape);
    const first = leaves[0]!;
    return (out) => {
      writeByte(out, brackets.charCodeAt(0));
      if (first.definition() < definition) {
        for (const leaf of leaves) leaf.passEmpty();
      } else {
        writeItem(out);
        while (first.repetition() === repetition) {
          this.checkSize(out);
          writeByte(out, COMMA);
          writeItem(out);
        }
      }
      writeByte(out, brackets.charCodeAt(1));
    };
  }

  private map(shape: Extract<Shape, { kind: "map" }>): Write {
    const writeKey = this.writerOf(shape.key);
    const writeValue = this.writerOf(shape.value);
    const writeColon = constant(":");
    let names = new Set<string>();
    const writeEntries = this.repeated(shape, "{}", (out) => {
      const start = out.length;
      writeKey(out);
      let name = out.bytes.toString("utf8", start, out.length);
      if (!name.startsWith('"')) {
        name = JSON.stringify(name);
        out.length = start;
        out.write(name);
      }
      if (names.has(name)) throw new InvalidValue(`a map has the key ${name} twice`);
      names.add(name);
      writeColon(out);
      writeValue(out);
    });
    return (out) => {
      names = new Set();
      writeEntries(out);
    };
  }

  private struct(members: { name: string; value: Shape }[]): Write {
    const parts = members.map(({ name, value }, index) => ({
      writeKey: constant(`${index === 0 ? "{" : ","}${JSON.stringify(name)}:`),
      writeValue: this.writerOf(value),
    }));
    const writeEnd = constant("}");
    return (out) => {
      for (const { writeKey, writeValue } of parts) {
        writeKey(out);
        writeValue(out);
        this.checkSize(out);
      }
      writeEnd(out);
    };
  }

  private checkSize(out: OutputBuffer): void {
    if (out.length > this.maxLength) throw new RecordTooLarge();
  }
}

function constant(text: string): Write {
  const { view } = readerOf(Buffer.from(text));
  const length = view.byteLength;
  return (out) => appendBytes(out, view, 0, length);
}

function writeByte(out: OutputBuffer, byte: number): void {
  out.reserve(1);
  out.bytes[out.length++] = byte;
}
