/** Any text as a SQL value. In hexadecimal, nothing in it can be read as SQL. */
export function text(value: string): string {
  return `CAST(X'${Buffer.from(value).toString("hex")}' AS STRING)`;
}

/** A name from a user's file as a SQL identifier. */
export function identifier(name: string): string {
  return `\`${name.replaceAll("`", "``")}\``;
}

export function matches(value: string, pattern: string): string {
  return `${value} RLIKE ${text(`\\A(?:${pattern})\\z`)}`;
}

/** One character, for a regular expression. */
export function character(value: string): string {
  return `\\x${value.charCodeAt(0).toString(16).padStart(2, "0")}`;
}

export function quoted(value: string): string {
  return `concat('"', ${value}, '"')`;
}

/** A string value as JSON. */
export function jsonString(value: string): string {
  const escaped = `trim(BOTH '[]' FROM to_json(array(${value})))`;
  return `CASE WHEN ${value} RLIKE ${text(String.raw`["\\\x00-\x1f]`)} THEN ${escaped} ELSE ${quoted(value)} END`;
}

/** An object from its keys and the JSON of their values, where SQL's null is JSON's. */
export function jsonObject(members: [key: string, json: string][]): string {
  const parts = members.map(
    ([key, json], i) => `${text(`${i === 0 ? "{" : ","}${JSON.stringify(key)}:`)}, coalesce(${json}, 'null')`,
  );
  return `concat(${parts.join(", ")}, '}')`;
}

export function anyOf(conditions: string[]): string {
  // A long chain of ORs would overflow the stack of Spark's parser.
  return conditions.length === 0 ? "false" : `coalesce(array_contains(array(${conditions.join(", ")}), true), false)`;
}
