import { partitionsOf } from "../formats/partitions.js";
import { type HandlerItem, isSourceFile, type SourceFile } from "../handlers/handler.js";
import type { ReadOptions } from "../schema/sources/read-options.js";
import type { InferredSchema } from "../schema/stored/inferred-schema.js";
import type { SideBySide } from "./conversion.js";
import type { ConversionPlan, FileConversion } from "./file-conversion.js";

/** What a look-ahead needs of its harvest. */
interface Planner {
  /** The inferred schema so far. It is the same object until a file changes it. */
  inferred(): InferredSchema;
  /** How the file would be converted if its turn were now. Undefined if it keeps its output. */
  plan(sourceFile: SourceFile, content: string | undefined): ConversionPlan | undefined;
  start(sourceFile: SourceFile, plan: ConversionPlan): FileConversion;
}

/** A file that the handler has yielded, and whose turn has not ended. */
interface Upcoming {
  plannedUnder?: InferredSchema;
  conversion?: FileConversion;
}

/**
 * Starts files before their turn, under the inferred schema so far. Such a conversion counts only if the file's plan is
 * still the same at its turn, so the stored result is that of taking the files in turn.
 */
export class LookAhead {
  private readonly upcoming = new Map<SourceFile, Upcoming>();
  private width = 0;
  /** How many files are started early. It shrinks while files keep changing the schema, which wastes their work. */
  private window = Infinity;
  private turns = 0;

  constructor(
    private readonly converter: SideBySide,
    private readonly format: ReadOptions["format"],
    private readonly planner: Planner,
  ) {}

  /** Yields a handler's items in their order, and keeps the handler some files ahead. */
  async *through(items: AsyncIterable<HandlerItem>): AsyncGenerator<HandlerItem> {
    const queue: HandlerItem[] = [];
    for await (const item of items) {
      const detached = isSourceFile(item) ? await this.converter.detach(item) : item;
      queue.push(detached);
      if (isSourceFile(detached)) this.upcoming.set(detached, {});
      if (this.upcoming.size > 1) this.width = await this.converter.width();
      // A handler goes on from the end of a poll only once that is committed.
      const mayStay = "isPollEnd" in item ? -1 : Math.max(1, this.width);
      while (queue.length > 0 && this.upcoming.size > mayStay) yield* this.turnOf(queue.shift()!);
    }
    for (const item of queue) yield* this.turnOf(item);
  }

  /** The file's conversion, if one was started under this plan. */
  claim(sourceFile: SourceFile, { basis }: ConversionPlan): FileConversion | undefined {
    const conversion = this.upcoming.get(sourceFile)?.conversion;
    if (conversion?.plan.basis !== basis) this.drop(sourceFile);
    this.upcoming.delete(sourceFile);
    return conversion?.plan.basis === basis ? conversion : undefined;
  }

  startLaterFiles(): void {
    const schema = this.planner.inferred();
    const isFirstFile = ++this.turns === 1;
    const hasWasted = [...this.upcoming.values()].some(({ plannedUnder = schema }) => plannedUnder !== schema);
    this.window = hasWasted ? Math.ceil(Math.min(this.window, this.width) / 2) : this.window * 2;
    for (const [place, [sourceFile, upcoming]] of [...this.upcoming].entries()) {
      if (upcoming.plannedUnder === schema) continue;
      if (isFirstFile && this.awaitsSchema(sourceFile, schema)) return;
      if (place < this.window) {
        // A failure comes again at the file's turn, where it is reported.
        this.startEarly(sourceFile, upcoming).catch(() => undefined);
      } else {
        upcoming.conversion?.cancel();
        this.upcoming.set(sourceFile, {});
      }
    }
  }

  close(): void {
    for (const sourceFile of this.upcoming.keys()) this.drop(sourceFile);
  }

  private *turnOf(item: HandlerItem): Generator<HandlerItem> {
    yield item;
    if (isSourceFile(item)) this.drop(item);
  }

  /** A pipeline's first file is sure to change an empty schema, unless nothing is inferred from its format. */
  private awaitsSchema({ name }: SourceFile, { columns, elements, partitions }: InferredSchema): boolean {
    if (!partitions && partitionsOf(name).length > 0) return true;
    return this.format !== "json" && !columns && !elements;
  }

  private async startEarly(sourceFile: SourceFile, upcoming: Upcoming): Promise<void> {
    upcoming.plannedUnder = this.planner.inferred();
    const content = await sourceFile.sha256();
    if (this.upcoming.get(sourceFile) !== upcoming) return;
    const plan = this.planner.plan(sourceFile, content);
    if (plan?.basis === upcoming.conversion?.plan.basis) return;
    upcoming.conversion?.cancel();
    upcoming.conversion = plan && this.planner.start(sourceFile, plan);
  }

  private drop(sourceFile: SourceFile): void {
    this.upcoming.get(sourceFile)?.conversion?.cancel();
    this.upcoming.delete(sourceFile);
  }
}
