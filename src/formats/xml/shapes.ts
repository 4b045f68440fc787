import { listName } from "../../lib/path.js";
import { LIMITS } from "../../lib/limits.js";
import { HarvesterError } from "../../lib/problem.js";
import type { InferredElement } from "../../schema/stored/inferred-schema.js";

/**
 * The JSON shape (array, object or text) of the elements at one path. It applies to the whole file, so that every
 * record has the same shape.
 */
export class Shape {
  array = false;
  object = false;
  /** How many elements this file has here. */
  count = 0;
  /** The sequence number of the parent in which this element was last seen. A repeat in one parent makes an array. */
  lastParent = -1;
  /** The shape that earlier files or the config had already fixed. */
  inherited?: { array: boolean; object: boolean };
  readonly children = new Map<string, Shape>();
  readonly key: string;

  constructor(
    readonly name: string,
    private readonly census = { paths: 0 },
  ) {
    this.key = `${JSON.stringify(name)}:`;
  }

  /** How many shapes the whole tree has. */
  get paths(): number {
    return this.census.paths;
  }

  child(name: string): Shape {
    let child = this.children.get(name);
    if (child) return child;
    if (++this.census.paths > LIMITS.xmlPaths) {
      const message = `it has more distinct element paths than the limit of ${LIMITS.xmlPaths}`;
      throw new HarvesterError("TOO_MANY_COLUMNS", message, "Move the data out of the element names.");
    }
    // Copy the name, since a V8 substring would keep the whole chunk that it was sliced from in memory.
    child = new Shape(Buffer.from(name).toString(), this.census);
    this.children.set(child.name, child);
    return child;
  }

  inherit(elements: InferredElement[] = []): void {
    for (const { name, array = false, object = false, children } of elements) {
      const child = Object.assign(this.child(name), { array, object, inherited: { array, object } });
      child.inherit(children);
    }
  }

  /** Takes on shapes that an earlier pass over the same file found. */
  adopt(elements: InferredElement[] = []): void {
    for (const { name, array = false, object = false, children } of elements)
      Object.assign(this.child(name), { array, object }).adopt(children);
  }

  /**
   * A signature that changes whenever an element already seen would now be written differently. A new text-only element
   * does not change it.
   */
  outline(): string {
    const shaped = [...this.children.values()].filter(({ array, object }) => array || object);
    return (
      JSON.stringify([this.name, this.array, this.object, this.children.size > 0]) +
      shaped.map((child) => `(${child.outline()})`).join("")
    );
  }

  inferredElements(): InferredElement[] {
    return [...this.children.values()].map((child) => ({
      name: child.name,
      array: child.array || undefined,
      object: child.object || undefined,
      children: child.children.size > 0 ? child.inferredElements() : undefined,
    }));
  }

  *descendants(path: string[] = []): Generator<[string[], Shape]> {
    for (const child of this.children.values()) {
      yield [[...path, child.name], child];
      yield* child.descendants([...path, child.name]);
    }
  }
}

/** The shapes that a path leads to. */
export function follow(from: Shape[], path: string[]): Shape[] {
  const step = (shapes: Shape[], name: string): Shape[] =>
    shapes.flatMap((shape) => [...shape.children.values()].filter((child) => matchesStep(child.name, name)));
  return path.map(listName).reduce(step, from);
}

/** A step with no prefix matches an element under any prefix. */
export function matchesStep(name: string, step: string): boolean {
  return name === step || (name.endsWith(`:${step}`) && !step.includes(":"));
}

export function localName(name: string): string {
  return name.replace(/^(@?)[^:]*:/, "$1");
}
