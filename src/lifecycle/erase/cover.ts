import type { FactChanges } from "../../schema/stored/facts.js";
import type { Change, CommitEntry, LogEntry, PendingEntry } from "../../schema/stored/log.js";
import type { Tally } from "../../schema/stored/receipt.js";
import type { RecordSchema } from "../../schema/stored/record-schema.js";
import type { Erasures } from "../../steps/erased/erasures.js";
import { holds, mapTexts, MASK, maskMessage, maskName, maskRemark } from "../../steps/erased/masking.js";
import { withoutErasedKeys } from "../../steps/erased/schema-keys.js";
import type { Cover } from "../../storage/log/cover.js";

/** With `isPast`, the entries are from before the erase, so no run will resume from their pending parts. */
export function coverOf(erasures: Erasures, { isPast = false } = {}): Cover {
  const { values } = erasures;
  const seal = <T>(state: T): T => erasures.seal(state);
  const maskNames = <T>(data: T): T => mapTexts(data, (name) => maskName(name, values));
  const maskKeys = (schema: RecordSchema): RecordSchema => withoutErasedKeys(schema, values);

  function told<T extends Pick<Tally, "notices" | "errors" | "erased">>(teller: T): T {
    return {
      ...teller,
      notices: teller.notices.map((notice) => maskRemark(notice, values)),
      errors: teller.errors.map((error) => maskRemark(error, values)),
      ...(teller.erased && { erased: maskNames(teller.erased) }),
    };
  }

  function change(given: Change): Change {
    const source = { ...given.source };
    if (source.table) source.table = seal(source.table);
    if ("assumptions" in source)
      source.assumptions = source.assumptions?.map((one) => ({ ...one, column: maskName(one.column, values) }));
    return { ...given, source } as Change;
  }

  function sealedFacts(facts: FactChanges): FactChanges {
    const { range, scope, schema, parquet } = facts;
    return {
      ...facts,
      ...(schema && {
        schema: { ...schema, schema: maskKeys(schema.schema), seen: schema.seen && maskKeys(schema.seen) },
      }),
      ...(parquet?.ahead && { parquet: { ...parquet, ahead: maskKeys(parquet.ahead) } }),
      ...(range && { range: seal(range) }),
      ...(scope && { scope: { ...scope, bounds: seal(scope.bounds) } }),
    };
  }

  function commit(given: CommitEntry): CommitEntry {
    const { changes, lessons, advance, facts } = given;
    return {
      ...told(given),
      changes: changes.map(change),
      ...(lessons && { lessons: { ...lessons, learned: maskNames(lessons.learned) } }),
      ...(facts && { facts: sealedFacts(facts) }),
      ...(advance && { advance: { ...advance, position: seal(advance.position) } }),
    };
  }

  function pending(given: PendingEntry): PendingEntry {
    const { resume, firstReject, tasks, schema } = given;
    const hidden = <T>(state: T): T =>
      isPast ? mapTexts(state, (text) => (holds(text, values) ? MASK : text)) : seal(state);
    return {
      ...given,
      resume: hidden(resume),
      ...(schema && { schema: maskKeys(schema) }),
      ...(tasks && { tasks: hidden(tasks) }),
      ...(firstReject && { firstReject: { ...firstReject, reason: maskMessage(firstReject.reason, values) } }),
    };
  }

  function body(entry: LogEntry): LogEntry {
    switch (entry.type) {
      case "claim":
        return entry;
      case "pending":
        return pending(entry);
      case "commit":
        return commit(entry);
      case "finish":
        return { ...entry, receipt: told(entry.receipt) };
    }
  }

  return {
    entry<Entry extends LogEntry>(entry: Entry): Entry {
      const { idle } = entry;
      return { ...body(entry), ...(idle && { idle: { ...idle, position: seal(idle.position) } }) } as Entry;
    },
    receipt: told,
    seal,
    unseal: (state) => erasures.unseal(state),
  };
}
