import type { Answers } from "../formats/csv/locale-inference.js";
import { Proofs } from "../formats/csv/proofs.js";
import { digest } from "../lib/digest.js";
import type { Assumption, InferredSchema } from "../schema/stored/inferred-schema.js";
import type { Outcome } from "./batch.js";

/** A file that is converted and staged, or has failed, and is in no commit yet. */
export interface Attempt {
  name: string;
  assumptions?: Assumption[];
  /** The pipeline's inferred schema after this file. Absent for a failed file, which never changes the schema. */
  inferred?: InferredSchema;
  /** It failed because its code page was unclear. */
  needsEncoding?: boolean;
  /**
   * Assigns the output keys. Call it right before the outcome joins a commit, since the output records that commit's
   * number.
   */
  outcome(): Outcome;
}

interface Waiting {
  attempt: Attempt;
  /** The file's assumptions that no file had yet proved or disproved. */
  open: Assumption[];
  /** The value of `WaitingFiles.evidence` when the file was read. */
  evidence: string;
}

/**
 * Ambiguous files wait here for the other files of a run, so that no guess is published while the run may still disprove
 * it. A file whose guess stands is committed as it was staged. Only the others are read a second time.
 */
export class WaitingFiles {
  private waiting: Waiting[] = [];
  /** The files to read again, each with those of its assumptions that were not guesses. */
  readonly toReadAgain = new Map<string, Assumption[] | undefined>();
  proofs: Proofs;
  private encoding?: string;
  /** A digest of the proofs and the encoding. */
  private evidence = "";

  constructor(
    inferred: InferredSchema,
    private readonly settings: Answers,
  ) {
    this.proofs = new Proofs(inferred);
    this.adoptSchema(inferred);
  }

  /** Holds a file back if it has unproved assumptions or an unclear encoding. Returns whether it was held. */
  hold(attempt: Attempt): boolean {
    const isOpen = (each: Assumption): boolean =>
      each.key !== "type" && !this.settings[each.key] && !this.proofs.find(each);
    const open = (attempt.assumptions ?? []).filter(isOpen);
    if (open.length === 0 && !attempt.needsEncoding) return false;
    this.waiting.push({ attempt, open, evidence: this.evidence });
    return true;
  }

  /** Adopts an updated inferred schema, and returns the waiting files whose guesses are all proved now. */
  adoptSchema(inferred: InferredSchema): Attempt[] {
    this.proofs = new Proofs(inferred);
    this.encoding = inferred.encoding;
    const evidence = digest([this.proofs.list(), inferred.encoding]);
    if (evidence === this.evidence) return [];
    this.evidence = evidence;
    const isProved = (each: Assumption): boolean =>
      each.value !== undefined && this.proofs.find(each)?.value === each.value;
    const confirmed = new Set(this.waiting.filter(({ open }) => open.length > 0 && open.every(isProved)));
    this.waiting = this.waiting.filter((file) => !confirmed.has(file));
    return [...confirmed].map(({ attempt }) => attempt);
  }

  /** Ends the wait. Returns the files whose outcome stands, and moves the others to `toReadAgain`. */
  end(): Attempt[] {
    const standing: Attempt[] = [];
    for (const file of this.waiting.splice(0)) {
      const { attempt, open } = file;
      const certain = attempt.assumptions?.filter((each) => !open.includes(each));
      if (this.mayReadOtherwise(file)) this.toReadAgain.set(attempt.name, certain);
      else standing.push(attempt);
    }
    return standing;
  }

  private mayReadOtherwise({ attempt, open, evidence }: Waiting): boolean {
    if (evidence === this.evidence) return false;
    if (attempt.needsEncoding) return this.encoding !== undefined;
    return open.some((assumption) => {
      const proof = this.proofs.find(assumption);
      // An undecided column may now be decided by a proof about another column.
      return assumption.value === undefined || (proof !== undefined && proof.value !== assumption.value);
    });
  }
}
