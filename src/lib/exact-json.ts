import { randomUUID } from "node:crypto";

/** JSON text that is passed on as it is, since parsing would round its numbers. */
export class ExactJson {
  constructor(readonly text: string) {}
}

/** `JSON.stringify`, for a value that may hold `ExactJson`. Node 20 lacks `JSON.rawJSON`. */
export function stringifyExact(value: unknown): string {
  const mark = randomUUID();
  const texts = [] as string[];
  const json = JSON.stringify(value, (_, member: unknown) =>
    member instanceof ExactJson ? (texts.push(member.text), mark) : member,
  );
  return json.split(`"${mark}"`).reduce((joined, rest, i) => joined + texts[i - 1]! + rest);
}
