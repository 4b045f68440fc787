import type { InferredColumn } from "../../schema/stored/inferred-schema.js";
import * as t from "../values/traits.js";
import { countWhere, examplesWhere, type Profile } from "./profile.js";

// Some values are more often codes (identifiers) than numbers or dates. They get a type only if other evidence in their
// column supports it.

/** A value that makes the column one of codes, such as the colour `12E345` or the version `2024.1.5`. */
export function codeExample(profile: Profile, known?: InferredColumn): string | undefined {
  if (known?.type === "number") return undefined;
  const likelyCode = unsupportedCode(profile, known);
  if (likelyCode !== undefined) return likelyCode;
  if (known?.type === "date") return undefined;
  const hasPlainValues = countWhere(profile, (traits) => !(traits & (t.DOUBTFUL | t.NEUTRAL))) > 0;
  return hasPlainValues ? undefined : examplesWhere(profile, (traits) => traits & t.DOUBTFUL)[0]?.text;
}

/**
 * A value such as `12E345` or `2-` that nothing shows to be a number. The file's whole numbers are no evidence, since
 * colour codes and grades are often all digits too.
 */
export function unsupportedCode(profile: Profile, known?: InferredColumn): string | undefined {
  if (known?.decimal || countWhere(profile, isQuantity) > 0) return undefined;
  return examplesWhere(profile, (traits) => traits & t.LIKELY_CODE)[0]?.text;
}

/** A number with a decimal mark, a thousands mark or a signed exponent. */
function isQuantity(traits: number): boolean {
  const readings = traits & t.NUMBER;
  if (readings === 0 || traits & t.DOUBTFUL) return false;
  return readings !== t.NUMBER || (traits & (t.TWO_WAYS | t.SIGNED_EXPONENT)) !== 0;
}
