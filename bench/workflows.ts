import { readFileSync } from "node:fs";
import type { Match } from "../src/documents/redaction/finders/matches.js";
import { findSignatures } from "../src/documents/redaction/finders/signatures.js";
import { entityMatcher } from "../src/documents/redaction/matchers.js";
import { ENTITY_TYPES } from "../src/schema/documents/workflow.js";
import { printHeader, printRow } from "./measure.js";

interface Sample {
  text: string;
  marked: Match[];
}

/** Samples are parted by a line of `=====`, and `⟦kind|text⟧` marks what should be found. */
function samplesIn(file: string): Sample[] {
  return readFileSync(`bench/labelled/${file}`, "utf8")
    .split(/^=====$/m)
    .map((written) => {
      const marked: Match[] = [];
      let marks = 0;
      // As extraction leaves it, with no blank lines.
      const plain = written.replace(/\s{2,}/g, (space) => (space.includes("\n") ? "\n" : " ")).trim();
      const text = plain.replace(/⟦(\w+)\|([^⟧]*)⟧/g, (whole, name: string, value: string, at: number) => {
        marked.push({ name, start: at - marks, end: at - marks + value.length });
        marks += whole.length - value.length;
        return value;
      });
      return { text, marked };
    });
}

function score(name: string, samples: Sample[], keysOf: (sample: Sample) => [marked: string[], found: string[]]): void {
  let marked = 0;
  let found = 0;
  let right = 0;
  for (const [expected, given] of samples.map(keysOf)) {
    marked = marked + expected.length;
    found = found + given.length;
    right += given.filter((key) => expected.includes(key)).length;
  }
  printRow([name, marked, found, (right / found).toFixed(2), (right / marked).toFixed(2)]);
}

const place = ({ start, end }: { start: number; end: number }): string => `${start}-${end}`;
const passages = samplesIn("entities.txt");
const mails = samplesIn("signatures.txt");

printHeader(["Kind", "Marked", "Found", "Precision", "Recall"]);
for (const type of ENTITY_TYPES) {
  const ofType = (matches: Match[]): string[] => matches.filter(({ name }) => name === type).map(place);
  score(`\`${type}\``, passages, ({ text, marked }) => [
    ofType(marked),
    ofType(entityMatcher({ type: "entities" }, {}).find(text)),
  ]);
}
score("Whole signatures", mails, ({ text, marked }) => [marked.map(place), findSignatures(text).map(place)]);
score("Lines of signatures", mails, ({ text, marked }) => {
  const linesIn = (spans: { start: number; end: number }[]): string[] =>
    [...text.matchAll(/^.*[^\s>].*$/gm)].flatMap(({ index }) =>
      spans.some(({ start, end }) => start <= index && index < end) ? String(index) : [],
    );
  return [linesIn(marked), linesIn(findSignatures(text))];
});
