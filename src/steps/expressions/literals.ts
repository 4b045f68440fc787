import type { Node } from "../../schema/config/expression.js";

const NUMBER_AT_END = /(0|[1-9]\d*)(\.\d+)?([Ee][-+]?\d+)?$/;

/** A number as the expression spells it. JSONata's own tree holds only the nearest double. */
export function writtenNumberOf({ value, position }: Node, text: string): string {
  const written = NUMBER_AT_END.exec(text.slice(Math.max(0, position! - 300), position))![0];
  return (value as number) < 0 ? `-${written}` : written;
}
