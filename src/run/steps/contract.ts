import { compileContract } from "../../schema/contract.js";
import { HarvesterError } from "../../schema/problem.js";
import { TimeLimitPassed, withinTimeLimit } from "../../schema/time-limit.js";

/** Says how each item's record breaks the contract. An item whose record is undefined is not checked. */
export type Contract = <T>(items: T[], recordOf: (item: T, index: number) => unknown) => (string | undefined)[];

const MAX_SECONDS_A_BLOCK = 5;

/** A tenant's schema shares the process with other jobs, and references can make it take any time. */
export function contractStep(schema: Record<string, unknown>, isTenants: boolean): Contract {
  const check = compileContract(schema, { isLinear: isTenants });
  return (items, recordOf) => {
    const checkAll = (): (string | undefined)[] =>
      items.map((item, i) => {
        const record = recordOf(item, i);
        return record === undefined ? undefined : check(record);
      });
    try {
      return isTenants ? withinTimeLimit(MAX_SECONDS_A_BLOCK, checkAll) : checkAll();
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
