import { identify, wrongFormat } from "../../formats/identify.js";
import { type Notify, type Reading, Unfit } from "../../formats/reading.js";
import type { Text } from "../../formats/text.js";
import { checkEmptyXml, learnXml, writeRecords } from "../../formats/xml/read-xml.js";
import { Shape } from "../../formats/xml/shapes.js";
import { pathKeys } from "../../schema/path.js";
import { HarvesterError } from "../../schema/problem.js";
import { splitLines, type ValueReader } from "./values.js";

/** Each message is surveyed as a file would be. All are then written under the shapes that they add up to. */
export function xmlValues(reading: Reading): ValueReader {
  const { records_path } = reading.options;
  const path = records_path === undefined ? [] : pathKeys(records_path);
  // A declared path need not be in every message.
  const notify: Notify = (code, message) => void (code !== "XML_PATH_NOT_FOUND" && reading.notify(code, message));
  let top: Shape | undefined;

  async function textOf(bytes: Buffer): Promise<Text> {
    const content = { gzipped: false, size: bytes.length, head: { bytes, complete: true }, chunks: () => [bytes] };
    const identity = await identify(content, undefined, notify);
    if (identity.format !== "xml") throw wrongFormat("xml", identity);
    return identity.text!;
  }

  return {
    async survey(value) {
      const own = { ...reading, notify };
      const unfit = await orUnfit(async () => {
        const { records } = await learnXml(await textOf(value), own);
        if (records === 0) checkEmptyXml(reading.learned.elements, own.learned.elements);
      });
      if (!unfit) reading.learned = own.learned;
      return unfit ?? undefined;
    },
    read: (value) =>
      orUnfit(async () => {
        if (!top) (top = new Shape("")).adopt(reading.learned.elements);
        const values: Buffer[][] = [];
        for await (const { lines } of writeRecords(await textOf(value), { top, path })) values.push(splitLines(lines));
        return values.flat();
      }),
  };
}

async function orUnfit<T>(action: () => Promise<T>): Promise<T | Unfit> {
  try {
    return await action();
  } catch (error) {
    if (error instanceof HarvesterError) return new Unfit(error.message.replace(/^the file\b/, "it"));
    throw error;
  }
}
