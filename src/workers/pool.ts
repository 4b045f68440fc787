import { availableParallelism } from "node:os";
import { Worker } from "node:worker_threads";
import { noteSchemaOf } from "../formats/record-schema/known.js";
import { builtFile } from "../lib/built-file.js";
import { HarvesterError } from "../lib/problem.js";
import type { Converted, Converter } from "./converter.js";
import { allocate, OutputBuffer } from "./output-buffer.js";
import { converterFor, type Made, type Reply, type Request, type Setup } from "./tasks.js";

interface Thread {
  worker: Worker;
  setup?: Setup;
  death?: Reply;
  waiting: ((reply: Reply) => void)[];
}

export type Outcome<Result> = Converted<Result> | { error: Error };

/** All pools of a process together have this many threads at most, unless one of them asks for more. */
const SHARED_THREADS = Math.min(4, availableParallelism());
let threadsInUse = 0;

/**
 * Runs converters on worker threads that share the blocks' memory. It gets fewer than `threads` while other pools have
 * them, and with none it converts on the calling thread.
 */
export class Pool {
  /** How many blocks to have under way, so that no thread waits. */
  readonly depth: number;
  private readonly threads: Thread[];
  private readonly spareInputs: Buffer[] = [];
  private readonly spareOutputs: ArrayBufferLike[] = [];
  private readonly spareStepped: ArrayBufferLike[] = [];
  private isClosed = false;
  private local?: { setup: Setup; convert: Converter<unknown, unknown> };

  /** With `steps`, the threads also apply those to the records that they convert. A result must then have their `count`. */
  constructor(
    threads: number,
    blocksAThread: number,
    private readonly steps?: unknown[],
    limit = Math.max(threads, SHARED_THREADS),
  ) {
    const free = limit - threadsInUse;
    const granted = Math.max(0, Math.min(threads, free));
    this.threads = Array.from({ length: granted }, () => startThread(steps));
    threadsInUse += granted;
    this.depth = granted * blocksAThread + 1;
  }

  /** A pool for a later stage, which gets its threads even while a reader has all the shared ones. */
  static besideOthers(threads: number): Pool {
    return new Pool(threads, 1, undefined, SHARED_THREADS + threads);
  }

  /** Memory for `size` bytes or more. New memory is larger by the factor `headroom`, so that later blocks fit too. */
  takeInput(size: number, headroom = 1.25): Buffer {
    const spare = this.spareInputs.pop();
    return spare && spare.length >= size ? spare : Buffer.from(this.allocate(Math.ceil(headroom * size)));
  }

  returnInput(input: Buffer): void {
    this.spareInputs.push(input);
  }

  /** Never rejects. Give the outcome back with `recycle` once its lines are no longer needed. */
  async run<Result>(setup: Setup, job: unknown, input: Buffer): Promise<Outcome<Result>> {
    const memory = this.spareOutputs.pop() ?? this.allocate(0);
    if (this.threads.length === 0) return this.runHere(setup, job, input, new OutputBuffer(memory));

    const thread = this.threads.reduce((idlest, other) =>
      other.waiting.length < idlest.waiting.length ? other : idlest,
    );
    const request: Request = {
      setup: thread.setup === setup ? undefined : setup,
      job,
      input: input.buffer,
      output: memory,
      steppedOutput: this.steps && (this.spareStepped.pop() ?? this.allocate(0)),
    };
    thread.setup = setup;
    thread.worker.postMessage(request);
    const reply = thread.death ?? (await new Promise<Reply>((resolve) => thread.waiting.push(resolve)));
    if ("converted" in reply) {
      const { result, lines } = received(reply.converted, memory);
      noteSchemaOf(lines, reply.converted.schema);
      const stepped = reply.stepped && { input: lines, ...received(reply.stepped, request.steppedOutput!) };
      return { result: result as Result, lines, stepped };
    }
    const { code, message, hint = "" } = reply.error;
    return { error: code === undefined ? new Error(message) : new HarvesterError(code, message, hint) };
  }

  recycle({ lines, stepped }: Converted<unknown>): void {
    this.spareOutputs.push(lines.buffer);
    if (stepped) this.spareStepped.push(stepped.lines.buffer);
  }

  async close(): Promise<void> {
    if (this.isClosed) return;
    this.isClosed = true;
    threadsInUse -= this.threads.length;
    await Promise.all(this.threads.map(({ worker }) => worker.terminate()));
  }

  private allocate(size: number): ArrayBufferLike {
    return allocate(size, this.threads.length > 0);
  }

  private async runHere<Result>(
    setup: Setup,
    job: unknown,
    input: Buffer,
    output: OutputBuffer,
  ): Promise<Outcome<Result>> {
    try {
      if (this.local?.setup !== setup) this.local = { setup, convert: await converterFor(setup) };
      const result = this.local.convert(job, input, output) as Result;
      return { result, lines: output.contents() };
    } catch (error) {
      return { error: error as Error };
    }
  }
}

function received({ result, length, grown }: Made, given: ArrayBufferLike): { result: unknown; lines: Buffer } {
  return { result, lines: Buffer.from(grown ?? given, 0, length) };
}

function startThread(steps?: unknown[]): Thread {
  // A small young generation keeps a thread's memory low; the converters make little garbage.
  const worker = new Worker(builtFile("workers/worker.js"), {
    execArgv: [],
    workerData: steps,
    resourceLimits: { maxYoungGenerationSizeMb: 12 },
  });
  const thread: Thread = { worker, waiting: [] };
  worker.on("message", (reply: Reply) => thread.waiting.shift()!(reply));
  worker.on("error", ({ message }) => {
    thread.death = { error: { message: `a thread died: ${message}` } };
    for (const resolve of thread.waiting.splice(0)) resolve(thread.death);
  });
  return thread;
}
