import type { MaxLevels } from "./pages.js";
import type { Leaf } from "./values.js";

/** A column that stores values, at any depth. */
export interface LeafColumn {
  kind: "leaf";
  /** The column's numbered name in `plainSchema`. */
  id: string;
  leaf: Leaf;
  max: MaxLevels;
}

/** How a column's leaves make up its JSON. `levels` are those of an entry that is not null, or of an item. */
export type Shape =
  | LeafColumn
  | { kind: "constant"; json: string }
  | { kind: "nullable"; levels: MaxLevels; value: Shape }
  | { kind: "list"; levels: MaxLevels; item: Shape }
  | { kind: "map"; levels: MaxLevels; key: Shape; value: Shape }
  | { kind: "struct"; members: { name: string; value: Shape }[] };

export function leavesIn(shape: Shape): LeafColumn[] {
  switch (shape.kind) {
    case "leaf":
      return [shape];
    case "constant":
      return [];
    case "nullable":
      return leavesIn(shape.value);
    case "list":
      return leavesIn(shape.item);
    case "map":
      return [...leavesIn(shape.key), ...leavesIn(shape.value)];
    case "struct":
      return shape.members.flatMap(({ value }) => leavesIn(value));
  }
}
