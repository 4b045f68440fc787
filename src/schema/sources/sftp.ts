import { posix } from "node:path";
import { placeholderFaults } from "../config/call-rules.js";
import type { Fault } from "../config/fault.js";
import type { PipelineKeys } from "../config/pipeline-keys.js";
import { SftpSource } from "./sftp-schema.js";
import { momentFaults, pollingFaults } from "./shared-rules.js";
import type { SourceSpec } from "./spec.js";

const SSH_PORT = 22;

export const sftpSpec: SourceSpec<typeof SftpSource> = {
  schema: SftpSource,
  check: sftpFaults,
  destinations: ({ host, port = SSH_PORT }) => [[["host"], { host, port }]],
  credentialPaths: ["password", "private_key", "passphrase"],
  // A harvested file is remembered by its name within this folder.
  scope: ({ host, port = SSH_PORT, username, directory }) => ({
    "source.host": host,
    "source.port": port,
    "source.username": username,
    "source.directory": directory,
  }),
  isEndless: ({ mode }) => mode === "polling",
  takesUploads: false,
  extraKeys: ["documents"],
};

function* sftpFaults(source: SftpSource, { schedule }: PipelineKeys): Generator<Fault> {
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
