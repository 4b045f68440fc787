import { isDeepStrictEqual } from "node:util";
import { foldName } from "../../formats/drift.js";
import { pathKeys } from "../../lib/path.js";
import { parquetTypesOf } from "../../outputs/parquet/choose-types.js";
import { type ColumnType, digestOfTypes, type ParquetTypes } from "../../outputs/parquet/column-types.js";
import { checkedBytes } from "../../outputs/read-stored.js";
import { retype, typesInFooter } from "../../outputs/stage-parquet.js";
import type { Session } from "../../run/session.js";
import { parquetFilesOf, rewriteStored } from "../../run/widening/stored-files.js";
import { widenAll } from "../../schema/stored/record-schema.js";
import { withoutErasedKeys } from "../../steps/erased/schema-keys.js";
import type { ValueSet } from "../../steps/erased/value-set.js";
import type { CommitLog } from "../../storage/log/commit-log.js";

/** The column types of the pipeline's Parquet files. Undefined if it has none. */
async function storedTypesOf(log: CommitLog): Promise<ParquetTypes | undefined> {
  const { parquet } = log.state.facts;
  const files = parquet ? (await parquetFilesOf(log)).filter(({ file }) => file.types === parquet.types) : [];
  const [smallest] = files.sort((a, b) => a.file.bytes - b.file.bytes);
  return smallest && typesInFooter(checkedBytes(log.store, smallest.file));
}

export async function isStoredAsDouble(log: CommitLog, field: string): Promise<boolean> {
  function isDouble(type: ColumnType, [key, ...keys]: string[]): boolean {
    if (type.type === "list") return isDouble(type.element, key === undefined ? [] : [key, ...keys]);
    if (key === undefined) return type.type === "double";
    const fields = type.type === "struct" ? type.fields : [];
    return fields.some((one) => foldName(one.name) === foldName(key) && isDouble(one.type, keys));
  }
  const fields = (await storedTypesOf(log))?.fields ?? [];
  return [pathKeys(field), [field]].some((keys) => isDouble({ type: "struct", fields }, keys));
}

/** An erased value that was a key is a column's name in every file. As in the schema, its object becomes a map. */
export async function eraseColumnNames(session: Session, values: ValueSet): Promise<void> {
  const { log, state } = session.writer;
  const { parquet, schema: stored } = state.facts;
  if (!parquet) return;
  const schema = widenAll([parquet.ahead, stored?.schema]);
  const before = parquetTypesOf(schema).types;
  const after = parquetTypesOf(withoutErasedKeys(schema, values)).types;
  if (isDeepStrictEqual(before, after)) return;

  // The stored types also have the config's pins, which the other columns keep.
  const types = withChanges((await storedTypesOf(log)) ?? before, before, after);
  const digest = digestOfTypes(types);
  const files = (await parquetFilesOf(log)).filter(({ file }) => file.types !== digest);
  await rewriteStored(files, session, {
    fact: { types: digest, ahead: parquet.ahead },
    stage: (file) => retype(session.stage, checkedBytes(log.store, file), types),
    notices: [],
  });
}

function withChanges(stored: ParquetTypes, before: ParquetTypes, after: ParquetTypes): ParquetTypes {
  const namesOf = ({ fields }: ParquetTypes): string[] => fields.map(({ name }) => name);
  if (!isDeepStrictEqual(namesOf(stored), namesOf(after))) return after;
  const fields = stored.fields.map((field, i) => {
    const { type } = after.fields[i]!;
    return isDeepStrictEqual(type, before.fields[i]?.type) ? field : { ...field, type };
  });
  return { ...stored, fields };
}
