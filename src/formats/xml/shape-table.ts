import type { XmlSetup } from "./kernel.js";
import { follow, type Shape } from "./shapes.js";

/** The shapes as they are at one time, numbered for the kernel. */
export class ShapeTable {
  readonly setup: XmlSetup = { kind: "xml", shapes: [] };
  /** By index. A parent comes before its children. */
  readonly shapes: Shape[];
  readonly indexes = new Map<Shape, number>();

  /** `version` is the parser's count of shape changes. */
  constructor(
    top: Shape,
    path: string[],
    readonly version: number,
  ) {
    const records = new Set(follow([top], path));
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
