import { growTo, loadKernel } from "../../formats/kernel.js";
import { DIGEST_WORDS, writeDigest } from "../dedupe-index.js";

interface Kernel {
  memory: WebAssembly.Memory;
  CONSTANTS: WebAssembly.Global;
  FREE: WebAssembly.Global;
  hashAll(jobs: number, count: number): void;
}

/** Node hashes a longer message in less time than the kernel does. */
export const MAX_BATCHED_BYTES = 512;
const JOB_WORDS = 3;

/**
 * Computes the dedupe index's digests for many messages at once. For a short message, a call of Node's `hash` costs
 * several times as much as the hashing.
 */
export class BatchHasher {
  /** Each digest has `DIGEST_WORDS` words. */
  readonly digests: Int32Array;
  private readonly kernel = loadKernel("sha256") as Kernel;
  private readonly jobs: Int32Array;
  private readonly messages: Buffer;
  private count = 0;

  /** Messages are written to `source`, one after the other from the position `origin` on. */
  constructor(
    private readonly source: Buffer,
    private readonly origin: number,
    maxMessages: number,
  ) {
    const { memory, CONSTANTS, FREE } = this.kernel;
    const jobsAt = FREE.value as number;
    const digestsAt = jobsAt + 4 * JOB_WORDS * maxMessages;
    const messagesAt = digestsAt + 4 * DIGEST_WORDS * maxMessages;
    // The kernel reads a little past the end of a message.
    growTo(memory, messagesAt + (maxMessages + 1) * MAX_BATCHED_BYTES);
    new Uint32Array(memory.buffer, CONSTANTS.value as number).set(sha256Constants());
    this.jobs = new Int32Array(memory.buffer, jobsAt, JOB_WORDS * maxMessages);
    this.digests = new Int32Array(memory.buffer, digestsAt, DIGEST_WORDS * maxMessages);
    this.messages = Buffer.from(memory.buffer, messagesAt);
  }

  /** Asks for a message's digest at `digests[target]`. Returns the position for the next message. */
  add(start: number, end: number, target: number): number {
    if (end - start > MAX_BATCHED_BYTES) {
      writeDigest(this.source.subarray(start, end), this.digests, target);
      return start;
    }
    const job = JOB_WORDS * this.count++;
    this.jobs[job] = this.messages.byteOffset + start - this.origin;
    this.jobs[job + 1] = end - start;
    this.jobs[job + 2] = this.digests.byteOffset + 4 * target;
    return end;
  }

  /** Computes the digests that were asked for. `end` is where the messages end. */
  flush(end: number): void {
    this.source.copy(this.messages, 0, this.origin, end);
    this.kernel.hashAll(this.jobs.byteOffset, this.count);
    this.count = 0;
  }
}

/** SHA-256 takes its initial state from the square roots of the first primes, and its round constants from the cube roots. */
function sha256Constants(): number[] {
  const primes: number[] = [];
  for (let number = 2; primes.length < 64; number++) {
    if (primes.every((prime) => number % prime !== 0)) primes.push(number);
  }
  const roots = [...primes.slice(0, 8).map(Math.sqrt), ...primes.map(Math.cbrt)];
  return roots.map((root) => Math.floor((root % 1) * 2 ** 32));
}
