import type { ReadContext } from "../formats/read-context.js";
import type { SourceFile } from "../handlers/handler.js";
import type { Notice } from "../schema/stored/receipt.js";
import type { Converted, Converter } from "./conversion.js";
import { newReadContext } from "./new-read-context.js";
import type { Engine } from "./stage-source.js";

/** What a file's conversion takes from the pipeline's earlier files. */
export interface ConversionPlan extends Pick<ReadContext, "inferred" | "assumedBefore"> {
  /** A digest of all that the file's output depends on. */
  basis: string;
}

/** One conversion of a source file. It starts when it is made. */
export class FileConversion {
  readonly result: Promise<Converted>;
  /** That of the last read, like `notices`. */
  readContext?: ReadContext;
  notices: Notice[] = [];
  records = 0;
  /** How many of the file's bytes other processes have converted. */
  bytes?: number;
  private readonly cancelled = new AbortController();

  constructor(
    engine: Engine,
    converter: Converter,
    sourceFile: SourceFile,
    readonly plan: ConversionPlan,
  ) {
    const { config, session } = engine;
    const open = (bookmark?: unknown): ReadContext => {
      const notices: Notice[] = [];
      const how = { tuning: session.tuning, mayStartOver: true, bookmark, assumedBefore: plan.assumedBefore };
      this.notices = notices;
      this.readContext = newReadContext(config, sourceFile.name, plan.inferred, (notice) => notices.push(notice), how);
      return this.readContext;
    };
    this.result = converter.convert({
      ...engine,
      sourceFile,
      basis: plan.basis,
      signal: converter.sideBySide ? this.cancelled.signal : session.signal,
      open,
      onRecords: (count) => (this.records += count),
      onBytes: (done) => (this.bytes = done),
    });
    // Nobody awaits a conversion that was started early until its file's turn.
    this.result.catch(() => undefined);
  }

  /** For a conversion that was started early, and is not needed. */
  cancel(): void {
    this.cancelled.abort();
  }
}
