import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { type JsonTree, textOf } from "../../src/formats/json/tree.js";
import { type Checks, readFile } from "./read.js";

interface Census {
  elements: number;
  attributes: number;
  /** Code points of text that are not white space. */
  textChars: number;
}

export function* xmlChecks(root: string): Checks {
  const folder = join(root, "spark-xml");
  const expected = JSON.parse(readFileSync(join(folder, "expected.json"), "utf8")) as Record<
    string,
    Census & { wellFormed: boolean }
  >;
  for (const [name, { wellFormed, elements, attributes, textChars }] of Object.entries(expected)) {
    yield [
      `spark-xml/${name}`,
      async () => {
        const reading = readFile(join(folder, name), { format: "xml" });
        if (!wellFormed) return assert.rejects(reading, { name: "HarvesterError" });
        const census = { elements: 0, attributes: 0, textChars: 0 };
        for (const element of (await reading).records[0]!.values()) count(element, census, false);
        assert.deepEqual(census, { elements, attributes, textChars });
      },
    ];
  }
}

/** In mixed content `#text` holds the children's words too, so they are `counted` already. */
function count(element: JsonTree, census: Census, counted: boolean): void {
  if (Array.isArray(element)) return element.forEach((item) => count(item, census, counted));
  census.elements++;
  const text = typeof element === "string" ? element : (element.get("#text") as string | undefined);
  if (text !== undefined && !counted) census.textChars += [...textOf(text).replace(/\s/g, "")].length;
  for (const [key, member] of typeof element === "string" ? [] : element) {
    if (key.startsWith("@")) census.attributes++;
    else if (key !== "#text") count(member, census, counted || text !== undefined);
  }
}
