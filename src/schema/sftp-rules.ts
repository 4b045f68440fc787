import { posix } from "node:path";
import { placeholderFaults } from "./call-rules.js";
import type { Config } from "./config.js";
import type { Fault } from "./fault.js";
import type { SftpSource } from "./sftp-source.js";
import { momentFaults, pollingFaults } from "./shared-rules.js";

export function* sftpFaults(source: SftpSource, { schedule }: Config): Generator<Fault> {
  const { username, password, private_key, passphrase, after, move_to } = source;
  yield* pollingFaults(source, schedule);
  yield* momentFaults(source, ["end_date"]);
  yield* placeholderFaults({ username, password, private_key, passphrase }, ["source"], []);
  if (!password && !private_key)
    yield { at: ["source", "password"], message: "is missing", hint: "Add it, or private_key." };
  if (move_to && posix.resolve("/", source.directory, move_to) === posix.resolve("/", source.directory)) {
    yield { at: ["source", "move_to"], message: "is the folder that is read", hint: "Name another." };
  }
  if (move_to && after !== "move")
    yield { at: ["source", "move_to"], message: "has no effect", hint: 'Set source.after to "move".' };
}
