import { quote } from "../../lib/words.js";
import type { Assumption, InferredColumn, InferredSchema, Proof } from "../../schema/stored/inferred-schema.js";
import { foldName } from "../drift.js";

type Subject = Pick<Assumption, "column" | "delimiter" | "key">;

const KEYS = ["decimal", "date_order"] as const;

/**
 * The decimal marks and date orders that a pipeline's files have proved. They are kept for each separator, since another
 * separator means another program or locale.
 */
export class Proofs {
  private readonly bySubject = new Map<string, Proof>();

  /** Without a list of proofs, as in a stored table, the columns' own answers count as proved. */
  constructor({ proofs, columns = [], delimiter = "," }: InferredSchema) {
    for (const proof of proofs ?? proofsIn(columns, delimiter)) this.bySubject.set(idOf(proof), proof);
  }

  find(subject: Subject): Proof | undefined {
    const entry = this.bySubject.get(idOf(subject));
    return entry?.isUnsure ? undefined : entry;
  }

  /** Finds an entry from an older log that may be a proof or only a guess. The first real proof replaces it. */
  findUnsure(subject: Subject): Proof | undefined {
    const entry = this.bySubject.get(idOf(subject));
    return entry?.isUnsure ? entry : undefined;
  }

  /**
   * Describes the first assumption that other files have disproved. A subject with conflicting proofs disproves
   * nothing.
   */
  disproofOf(assumptions: Assumption[]): string | undefined {
    for (const assumption of assumptions) {
      const { column, key, value } = assumption;
      const proved = this.find(assumption)?.value;
      if (proved === undefined || proved === value) continue;
      const asRead = value === undefined ? `with no csv.${key}` : `with csv.${key} "${value}"`;
      return `column ${quote(column)} was read ${asRead}, and another file has since shown "${proved}"`;
    }
    return undefined;
  }

  list(): Proof[] {
    return [...this.bySubject.values()];
  }

  /** The list, with what one more file's columns prove. */
  listWith(columns: InferredColumn[], delimiter: string): Proof[] {
    const all = new Map(this.bySubject);
    for (const proof of proofsIn(columns, delimiter)) {
      const earlier = this.find(proof) ?? proof;
      all.set(idOf(proof), earlier.value === proof.value ? earlier : { ...earlier, value: undefined });
    }
    return [...all.values()];
  }
}

/**
 * The proofs of a stored inferred schema. Older schemas have only each column's decimal mark and date order, which may
 * have been guesses.
 */
export function storedProofs({ proofs, columns = [], delimiter = "," }: InferredSchema): Proof[] {
  return proofs ?? proofsIn(columns, delimiter).map((proof) => ({ ...proof, isUnsure: true }));
}

function proofsIn(columns: InferredColumn[], delimiter: string): Proof[] {
  return columns.flatMap((column) =>
    KEYS.filter((key) => column[key] ?? column.contested).map((key) => ({
      column: column.name,
      delimiter,
      key,
      value: column[key],
    })),
  );
}

function idOf({ column, delimiter, key }: Subject): string {
  return JSON.stringify([foldName(column), delimiter, key]);
}
