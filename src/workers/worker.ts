import { on } from "node:events";
import { parentPort, workerData } from "node:worker_threads";
import { schemaByKernel } from "../formats/record-schema/kernel.js";
import { HarvesterError, messageOf } from "../lib/problem.js";
import type { GroupSetup } from "../steps/compiled/chain.js";
import type { Lines } from "../steps/compiled/program.js";
import type { Converter } from "./converter.js";
import { OutputBuffer } from "./output-buffer.js";
import { converterFor, isObserved, type Made, type Reply, type Request } from "./tasks.js";

const steps = workerData as GroupSetup[] | undefined;
const chain = steps && new (await import("../steps/compiled/chain.js")).Chain(steps);
let converter: Promise<Converter<unknown, unknown>> | undefined;
let observes = false;

for await (const [request] of on(parentPort!, "message") as AsyncIterable<[Request]>) {
  let reply: Reply;
  try {
    // Store the promise, so that a failed setup replaces the previous converter instead of leaving it in use.
    if (request.setup) {
      converter = converterFor(request.setup);
      observes = isObserved(request.setup);
    }
    const convert = await converter!;
    const output = new OutputBuffer(request.output);
    const result = convert(request.job, Buffer.from(request.input), output);
    reply = { converted: made(result, output, request.output) };
    if (chain && request.steppedOutput) {
      const { count, tombstones } = result as Omit<Lines, "lines">;
      const stepped = new OutputBuffer(request.steppedOutput);
      const account = chain.run({ lines: output.contents(), count, tombstones }, stepped);
      reply.stepped = made(account, stepped, request.steppedOutput);
    } else if (observes) {
      reply.converted.schema = schemaByKernel(output.contents());
    }
  } catch (error) {
    const { code, hint } = error instanceof HarvesterError ? error : { code: undefined, hint: undefined };
    reply = { error: { code, message: messageOf(error), hint } };
  }
  parentPort!.postMessage(reply);
}

function made(result: unknown, { bytes, length }: OutputBuffer, given: ArrayBufferLike): Made {
  return { result, length, grown: bytes.buffer === given ? undefined : bytes.buffer };
}
