import type { Context } from "../clients/session/context.js";
import type { Session } from "../run/session.js";
import type { Config } from "../schema/config/config.js";
import type { Impact } from "../schema/lifecycle/operations.js";
import type { CommitLog } from "../storage/log/commit-log.js";

/** What a dry run is given. It holds no claim, and changes nothing. */
export interface DryRunContext extends Context {
  log: CommitLog;
  /** Always set for an operation that reads the source. For the others it is set if it is known. */
  config?: Config;
}

/** One of the things that an operator can do to a pipeline, such as a purge. */
export interface OperationSpec<Operation> {
  /** Says what `carryOut` would do now. Throws what `carryOut` would refuse, where that can be known beforehand. */
  dryRun(operation: Operation, context: DryRunContext): Promise<Impact>;
  /** Does it under the pipeline's claim. After a crash it may be called again, and must then do only the rest. */
  carryOut(operation: Operation, session: Session, config: Config | undefined): Promise<void>;
}
