import type { XmlSetup } from "./kernel.js";
import { follow, type Shape } from "./shapes.js";

/** The shapes as they are at one time, numbered for the kernel. */
export class ShapeTable {
  readonly setup: XmlSetup;
  /** By index. A parent comes before its children. */
  readonly shapes: Shape[];
  readonly indexes = new Map<Shape, number>();

  /** `version` is the parser's count of shape changes. */
  constructor(
    top: Shape,
    path: string[],
    readonly version = 0,
  ) {
    const isWholeDocument = path.length === 0;
    const records = new Set(isWholeDocument ? top.children.values() : follow([top], path));
    this.setup = { kind: "xml", shapes: [], isWholeDocument };
    this.shapes = [top];
    for (const [parent, shape] of this.shapes.entries()) {
      this.indexes.set(shape, parent);
      for (const child of shape.children.values()) {
        const { key, array, object } = child;
        this.shapes.push(child);
        this.setup.shapes.push({ parent, key, array, object, isRecord: records.has(child) });
      }
    }
  }
}
