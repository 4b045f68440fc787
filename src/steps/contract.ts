import { JsonCursor } from "../formats/json/cursor.js";
import { LazyRecord } from "../formats/json/lazy-record.js";
import { RecordError } from "../formats/read-context.js";
import { LIMITS } from "../lib/limits.js";
import { HarvesterError } from "../lib/problem.js";
import { TimeLimitPassed, withinTimeLimit } from "../lib/time-limit.js";
import { formatCount } from "../lib/words.js";
import { type Config, neverFailsWhole, readsMessages } from "../schema/config/config.js";
import { compileContract } from "../schema/config/contract.js";
import { recordParser } from "../schema/config/long-numbers.js";
import { METADATA_KEY } from "../schema/sources/message.js";
import { NotCompiled } from "./compiled/contract/check.js";
import { CompiledContract, type ContractSetup } from "./compiled/contract/contract.js";
import { partsSeenBy } from "./contract-parts.js";
import { bytesOf, isLarge, type RecordJson } from "./record-json.js";
import type { Step } from "./step.js";

/** Gives each record back, or how it breaks the contract. */
type Contract = (records: RecordJson[]) => (RecordJson | RecordError)[];

const MAX_SECONDS_A_BLOCK = 5;
/** After this many timeouts, the rest of a stream's block is rejected unchecked, and waits for `rejects --retry`. */
const MAX_TIMEOUTS_A_BLOCK = 3;

export const contractStep: Step = (config, { isTenants }) => {
  if (!config.contract) return undefined;
  const setup = setupOf(config, isTenants);
  let reference: Contract | undefined;
  const apply: Contract = (records) => (reference ??= checkOf(config, isTenants))(records);
  return { setup: slowPartOf(setup) ? undefined : setup, open: () => ({ takes: "text", apply, onlyJudges: true }) };
};

/** The part of a config's contract that keeps it from being compiled, if there is one. */
export function slowPartOfContract(config: Config): string | undefined {
  return slowPartOf(setupOf(config, false));
}

function setupOf(config: Config, isTenants: boolean): ContractSetup {
  const hiddenKey = readsMessages(config) ? METADATA_KEY : undefined;
  return { kind: "contract", schema: config.contract!, isTenants, hiddenKey };
}

function slowPartOf(setup: ContractSetup): string | undefined {
  try {
    new CompiledContract(setup, new LazyRecord());
    return undefined;
  } catch (error) {
    if (error instanceof NotCompiled) return error.message;
    throw error;
  }
}

/**
 * A tenant's schema runs under a time limit: it shares the process with other jobs, and `$ref` can make validation
 * arbitrarily slow.
 */
function checkOf(config: Config, isTenants: boolean): Contract {
  const { contract } = config;
  const check = compileContract(contract!, { isLinear: isTenants });
  const parseRecord = recordParser(contract!);
  const ofMessages = readsMessages(config);
  function checked(json: RecordJson): RecordJson | RecordError {
    const seen = isLarge(json) ? partsSeenBy(contract!, bytesOf(json)) : json;
    if (isLarge(seen) && new JsonCursor(bytesOf(seen)).skip() > LIMITS.contractContainers) return tooManyContainers();
    const { value, numbers } = parseRecord(seen.toString());
    // A contract describes the producer's message, so the metadata that Harvester added is removed first.
    if (ofMessages) delete (value as Record<string, unknown>)[METADATA_KEY];
    const breach = check(value, numbers);
    return breach ? new RecordError(`it breaks the contract: ${breach}`) : json;
  }
  if (!isTenants) return (records) => records.map(checked);

  return (records) => {
    const results: (RecordJson | RecordError)[] = [];
    function checkTheRest(): void {
      while (results.length < records.length) results.push(checked(records[results.length]!));
    }
    for (let timeouts = 0; timeouts < MAX_TIMEOUTS_A_BLOCK && results.length < records.length; timeouts++) {
      try {
        withinTimeLimit(MAX_SECONDS_A_BLOCK, checkTheRest);
      } catch (error) {
        if (!(error instanceof TimeLimitPassed)) throw error;
        if (!neverFailsWhole(config)) throw tooSlow();
        // Reject the slow record. Otherwise a table or topic would fail on it at every attempt, and never advance.
        if (results.length < records.length)
          results.push(new RecordError(`the contract ran out of its ${MAX_SECONDS_A_BLOCK} s while checking it`));
      }
    }
    return records.map((_, i) => results[i] ?? new RecordError("the contract was too slow for the records before it"));
  };
}

function tooManyContainers(): RecordError {
  const limit = formatCount(LIMITS.contractContainers);
  return new RecordError(`the contract would have to check more arrays and objects than the limit of ${limit}`);
}

function tooSlow(): HarvesterError {
  return new HarvesterError(
    "CONTRACT_TOO_SLOW",
    `the contract needs more than ${MAX_SECONDS_A_BLOCK} s for one block of records`,
    "Simplify its $ref, allOf, anyOf and uniqueItems.",
  );
}
