import { Unfit } from "../../formats/reading.js";
import { type Config, isTopic } from "../../schema/config.js";
import { compileContract } from "../../schema/contract.js";
import { METADATA_KEY } from "../../schema/message.js";
import { HarvesterError } from "../../schema/problem.js";
import { TimeLimitPassed, withinTimeLimit } from "../../schema/time-limit.js";

/** Gives each record back, or how it breaks the contract. */
export type Contract = (records: string[]) => (string | Unfit)[];

const MAX_SECONDS_A_BLOCK = 5;

/** A tenant's schema shares the process with other jobs, and references can make it take any time. */
export function contractStep({ contract, source }: Config, isTenants: boolean): Contract {
  const check = compileContract(contract!, { isLinear: isTenants });
  const ofMessages = isTopic(source);
  function checked(json: string): string | Unfit {
    const record = JSON.parse(json) as Record<string, unknown>;
    // A contract describes the producer's message.
    if (ofMessages) delete record[METADATA_KEY];
    const breach = check(record);
    return breach ? new Unfit(`it breaks the contract: ${breach}`) : json;
  }
  return (records) => {
    try {
      return isTenants ? withinTimeLimit(MAX_SECONDS_A_BLOCK, () => records.map(checked)) : records.map(checked);
    } catch (error) {
      if (!(error instanceof TimeLimitPassed)) throw error;
      throw new HarvesterError(
        "CONTRACT_TOO_SLOW",
        `the contract needs more than ${MAX_SECONDS_A_BLOCK} s for one block of records`,
        "Simplify its $ref, allOf, anyOf and uniqueItems.",
      );
    }
  };
}
