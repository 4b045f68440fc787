import type { Outline } from "../../formats/outline.js";
import { dataIn, localName } from "./envelope.js";

const PLACE_IN_SERIES = /^@?(position|pos|t|ts|dt|time|timestamp|epoch|date|datetime|year|month|day|hour|period)$/i;
const DATE = /^\d{4}-\d\d(-\d\d([T ]\d\d:\d\d.*)?)?$/;
const NUMBER = /^-?\d+(\.\d+)?(e[-+]?\d+)?$/i;
const IDENTIFIER = /^@?(id|uuid|key|sku)$/i;

/**
 * The path, from a record, of the series inside it. That must be its only list of objects, apart from lists on the way
 * there: any other would be copied into each point.
 */
export function seriesIn(record: Outline): string[] | undefined {
  const holders = dataIn(record).filter(holdsObjectList);
  const [only] = holders;
  if (!only || holders.length > 1) return undefined;
  if (!dataIn(only).some(holdsObjectList)) return arePoints(only) ? [only.name] : undefined;
  const rest = seriesIn(only);
  return rest && [only.name, ...rest];
}

function holdsObjectList(outline: Outline): boolean {
  return (outline.isList && outline.children.size > 0) || dataIn(outline).some(holdsObjectList);
}

/** A point has a time or a position, and a number beside it. What has an id of its own is rather an order's line or a comment. */
function arePoints(list: Outline): boolean {
  const members = [...list.children.values()];
  if (!list.isList || members.some((member) => IDENTIFIER.test(localName(member)))) return false;
  const place = members.find((member) => PLACE_IN_SERIES.test(localName(member)) || DATE.test(member.value ?? ""));
  return place !== undefined && [list, ...members].some((one) => one !== place && NUMBER.test(one.value ?? ""));
}
