import { on } from "node:events";
import { parentPort } from "node:worker_threads";
import { HarvesterError, messageOf } from "../lib/problem.js";
import type { Converter } from "./converter.js";
import { OutputBuffer } from "./output-buffer.js";
import { converterFor, type Reply, type Request } from "./tasks.js";

let converter: Promise<Converter<unknown, unknown>> | undefined;

for await (const [request] of on(parentPort!, "message") as AsyncIterable<[Request]>) {
  let reply: Reply;
  try {
    // Store the promise, so that a failed setup replaces the previous converter instead of leaving it in use.
    if (request.setup) converter = converterFor(request.setup);
    const convert = await converter!;
    const output = new OutputBuffer(request.output);
    const result = convert(request.job, Buffer.from(request.input), output);
    reply = {
      result,
      length: output.length,
      grown: output.bytes.buffer === request.output ? undefined : output.bytes.buffer,
    };
  } catch (error) {
    const { code, hint } = error instanceof HarvesterError ? error : { code: undefined, hint: undefined };
    reply = { error: { code, message: messageOf(error), hint } };
  }
  parentPort!.postMessage(reply);
}
