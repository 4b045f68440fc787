import { JsonCursor } from "../../formats/json/cursor.js";
import { withNormalKeys } from "../../formats/json/normal-keys.js";
import { OutputBuffer } from "../../workers/output-buffer.js";
import { partsOf, type Plan } from "../compiled/expressions/plan.js";
import { planExpression } from "./planner.js";

/** A record with only the members that the expressions name, or whole if they may read others. Throws `RepeatedKey`. */
export function partsReadBy(expressions: string[], record: Buffer): Buffer {
  const plans = expressions.flatMap((text) => planExpression(text).plan ?? []);
  const parts = plans.flatMap(partsOf);
  const cursor = new JsonCursor(withNormalKeys(record));
  // The sandbox refuses a record that has a reserved key anywhere, so it must see that key.
  const mayHaveReservedKey = cursor.json.includes('"_jsonata_');
  if (plans.length < expressions.length || usesWholeValue(parts) || !cursor.isObject || mayHaveReservedKey)
    return record;

  const names = new Set(parts.flatMap((part) => (part.kind === "name" ? part.name : [])));
  const out = new OutputBuffer();
  out.reserve(record.length);
  out.write("{");
  cursor.eachMember((key) => {
    if (!names.has(key)) return;
    out.write(`${out.length > 1 ? "," : ""}${JSON.stringify(key)}:`);
    out.add(cursor.take());
  });
  out.write("}");
  return out.contents();
}

/** Whether `$` or `$$` occurs without a name after it. */
function usesWholeValue(parts: Plan[]): boolean {
  const beforeName = new Set(
    parts.flatMap((part) => (part.kind === "path" && isName(part.steps[1]?.value) ? part.steps[0]!.value : [])),
  );
  return parts.some((part) => (part.kind === "context" || part.kind === "root") && !beforeName.has(part));
}

function isName(plan: Plan | undefined): boolean {
  return (plan?.kind === "collapse" ? plan.sequence : plan)?.kind === "name";
}
