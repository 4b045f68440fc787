import { posix } from "node:path";
import { type Static, Type } from "@sinclair/typebox";
import { duration, moment, oneOf, section, text } from "../config/building-blocks.js";
import { placeholderFaults } from "../config/call-rules.js";
import type { Fault } from "../config/fault.js";
import type { PipelineKeys } from "../config/pipeline-keys.js";
import { readingKeys } from "./read-options.js";
import { selectionKeys } from "./selection.js";
import { DEFAULT_INTERVAL, momentFaults, pollingFaults } from "./shared-rules.js";
import type { SourceSpec } from "./spec.js";
import { FileSource } from "./uploads.js";

export const DEFAULT_SETTLE = "5s";

export const SftpSource = section(
  {
    type: Type.Literal("sftp"),
    host: text("The server's name or address."),
    port: Type.Optional(Type.Integer({ minimum: 1, maximum: 65_535, description: "Its port.", default: 22 })),
    username: text("The user name."),
    password: Type.Optional(text("The password. Give this or `private_key`.", "${secret:SFTP_PASSWORD}")),
    private_key: Type.Optional(text("The user's key: its text or a file's path.")),
    passphrase: Type.Optional(text("The key's passphrase.")),
    host_key: Type.String({
      pattern: "(^|\\s)(SHA256:[A-Za-z0-9+/]{43}|(ssh|ecdsa)-\\S+ +[A-Za-z0-9+/=]+)",
      description: "The server's public key, as `ssh-keyscan HOST` prints it, or its `SHA256:` fingerprint.",
    }),
    directory: text("The folder to read.", "/outgoing"),
    ...selectionKeys,
    recursive: Type.Optional(Type.Boolean({ description: "Read the folders below it too.", default: false })),
    format: FileSource.properties.format,
    ...readingKeys,
    mode: Type.Optional(oneOf(["once", "polling"], { description: "Whether to keep looking.", default: "once" })),
    interval: Type.Optional(duration("The time from one look to the next.", DEFAULT_INTERVAL)),
    end_date: Type.Optional(
      moment("When polling ends: a time with its zone, or the last day, in UTC. Default: never."),
    ),
    settle: Type.Optional(
      duration("How long a file's size and time must stay the same before it is read.", DEFAULT_SETTLE),
    ),
    after: Type.Optional(
      oneOf(["keep", "move", "delete"], {
        description: "What to do with a file once it is committed.",
        default: "keep",
      }),
    ),
    move_to: Type.Optional(text("The folder for `move`, from `directory` or from the root. Default: `harvested`.")),
  },
  { description: "The files in a folder on an [SFTP server](sftp.md)." },
);

export type SftpSource = Static<typeof SftpSource>;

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
    "source.directory": posix.join(directory, "."),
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
