import { Worker } from "node:worker_threads";
import { builtFile } from "../lib/built-file.js";
import { HarvesterError } from "../lib/problem.js";
import type { Converter } from "./converter.js";
import { allocate, OutputBuffer } from "./output-buffer.js";
import { converterFor, type Reply, type Request, type Setup } from "./tasks.js";

interface Thread {
  worker: Worker;
  setup?: Setup;
  death?: Reply;
  waiting: ((reply: Reply) => void)[];
}

export type Outcome<Result> = { result: Result; lines: Buffer } | { error: Error };

/** Runs converters on worker threads that share the blocks' memory, or on the calling thread if `threads` is 0. */
export class Pool {
  /** How many blocks to have under way, so that no thread waits. */
  readonly depth: number;
  private readonly threads: Thread[];
  private readonly spareInputs: Buffer[] = [];
  private readonly spareOutputs: ArrayBufferLike[] = [];
  private local?: { setup: Setup; convert: Converter<unknown, unknown> };

  constructor(threads: number, blocksAThread: number) {
    this.threads = Array.from({ length: threads }, startThread);
    this.depth = threads * blocksAThread + 1;
  }

  /** Memory for `size` bytes or more. New memory is larger by the factor `headroom`, so that later blocks fit too. */
  takeInput(size: number, headroom = 1.25): Buffer {
    const spare = this.spareInputs.pop();
    return spare && spare.length >= size ? spare : Buffer.from(this.allocate(Math.ceil(headroom * size)));
  }

  returnInput(input: Buffer): void {
    this.spareInputs.push(input);
  }

  /** Never rejects. Give `lines` back with `recycle` once they are no longer needed. */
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
    };
    thread.setup = setup;
    thread.worker.postMessage(request);
    const reply = thread.death ?? (await new Promise<Reply>((resolve) => thread.waiting.push(resolve)));
    if ("result" in reply)
      return { result: reply.result as Result, lines: Buffer.from(reply.grown ?? memory, 0, reply.length) };
    const { code, message, hint = "" } = reply.error;
    return { error: code === undefined ? new Error(message) : new HarvesterError(code, message, hint) };
  }

  recycle(lines: Buffer): void {
    this.spareOutputs.push(lines.buffer);
  }

  async close(): Promise<void> {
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

function startThread(): Thread {
  // A small young generation keeps a thread's memory low; the converters make little garbage.
  const worker = new Worker(builtFile("workers/worker.js"), {
    execArgv: [],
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
