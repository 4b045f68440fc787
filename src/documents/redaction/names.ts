import { extname } from "node:path/posix";
import { type DocumentRecord, namingOf } from "../catalog/record.js";
import type { Plan } from "../workflow/plan.js";
import { type Edit, edited, merged } from "./finders/matches.js";
import { type Editor, editorsOf, type Knowledge } from "./matchers.js";

// A source file's unredacted ("true") name stays in the store's keys and in the commit log. Records, the index and
// events get the redacted name.

export type Redact = (name: string) => string;

/** The folder of a pipeline's originals, and the name in it. */
const KEY_PARTS = /^((?:harvest|originals)\/[^/]+\/)?([^]*)$/;
/** The generation suffix, such as `.g2`, that a key gets when its name was used before. */
const GENERATION = /\.g\d+(?=(?:\.[^./]*)?$)/;

/** Applies every redaction of these plans, whatever its conditions. */
export function nameRedactorOf(plans: Plan[], known: Knowledge): Redact {
  const editors = plans.flatMap((plan) => editorsOf(plan, known));
  return (name) => editors.reduce((rest, editsOf) => edited(rest, editsInName(rest, editsOf)), name);
}

function editsInName(name: string, editsOf: Editor): Edit[] {
  // Names have underscores and hyphens in place of spaces. Each spelling keeps the length.
  const withSpaces = name.replaceAll("_", " ");
  const spellings = new Set([name, withSpaces, withSpaces.replace(/(?<=\p{L})-|-(?=\p{L})/gu, " ")]);
  return merged([...spellings].flatMap((spelling) => editsInPath(spelling, editsOf)));
}

/**
 * Finds the edits for a path. An extension can look like the end of an e-mail address, so a match in a stem wins over
 * the same match with the extension.
 */
function editsInPath(path: string, editsOf: Editor): Edit[] {
  const inStems: Edit[] = [];
  const withExtension = new Set<string>();
  for (const { index, 0: segment } of path.matchAll(/[^/]+/g)) {
    for (const { start, end, text } of editsOf(segment.slice(0, segment.length - extname(segment).length))) {
      inStems.push({ start: index + start, end: index + end, text });
      withExtension.add(`${index + start}-${index + segment.length}`);
    }
  }
  const inWhole = editsOf(path).filter(({ start, end }) => !withExtension.has(`${start}-${end}`));
  return [...inStems, ...inWhole.filter((edit) => !isPieceOfExtension(edit, path))];
}

/**
 * Whether the edit covers only part of the extension, which reveals nothing. A whole extension may be a sensitive word,
 * as in `jane.doe`.
 */
function isPieceOfExtension({ start, end }: Edit, path: string): boolean {
  const [extension] = /(?<=\.)[a-z]{2,4}$/i.exec(path) ?? [];
  return extension !== undefined && start >= path.length - extension.length && end - start < extension.length;
}

/**
 * An original's key with its name redacted. No object has that key, so the document's id goes before the name:
 * `harvest/archive/<id>/tax [SSN].pdf`. The REST API finds the original by it.
 */
export function shownKey(key: string, documentId: string | undefined, redact: Redact): string {
  const [, folder = "", stored = ""] = KEY_PARTS.exec(key)!;
  const name = stored.replace(GENERATION, "");
  const shown = redact(name);
  if (shown === name) return key;
  return documentId === undefined ? folder + shown : `${folder}${documentId}/${shown}`;
}

/** Like `shownKey`, for a key that may already be redacted. The document id in the key is never redacted. */
export function shownAgain(key: string, redact: Redact): string {
  const [, folder = "", stored = ""] = KEY_PARTS.exec(key)!;
  const documentId = documentIdIn(stored);
  const bare = folder + stored.slice(documentId ? documentId.length + 1 : 0);
  const shown = shownKey(bare, documentId, redact);
  return shown === bare ? key : shown;
}

/**
 * Extracts the document id from a key that `shownKey` has redacted. `name` is that key without its pipeline's folder.
 */
export function documentIdIn(name: string): string | undefined {
  return /^([\da-f]{24})\//.exec(name)?.[1];
}

/** Redacts a record's names. The record passed in must have its unredacted names. */
export function withRedactedNames(record: DocumentRecord, redact: Redact): DocumentRecord {
  const { root, path, attrs } = record;
  const file_name = redact(record.file_name);
  if (file_name === record.file_name) return record;
  const location = shownKey(attrs.location, root, redact);
  const hdfs_path = location === attrs.location ? attrs.hdfs_path : undefined;
  return {
    ...record,
    file_name,
    path: path && redact(path),
    attrs: { ...attrs, ...namingOf(file_name), location, hdfs_path },
  };
}

/** Returns `record` with the names of `named`. */
export function withNamesOf(named: DocumentRecord, record: DocumentRecord): DocumentRecord {
  const { name, extension, location, hdfs_path } = named.attrs;
  return { ...record, file_name: named.file_name, attrs: { ...record.attrs, name, extension, location, hdfs_path } };
}
