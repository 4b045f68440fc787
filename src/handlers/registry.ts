import type { Config, Source } from "../schema/config/config.js";
import { uploadedFiles } from "./file.js";
import type { Handler } from "./handler.js";
import type { StreamSource } from "./stream-source.js";

const kafka = { stream: async (): Promise<StreamSource> => (await import("./kafka/kafka.js")).kafkaStream };

/** A stream's code is loaded on demand, with the client that it needs. */
const HANDLERS: Record<Source["type"], { files: Handler } | { stream: () => Promise<StreamSource> }> = {
  file: { files: uploadedFiles },
  "very-large-file": { files: uploadedFiles },
  "external-api": { files: uploadedFiles },
  api: { stream: async () => (await import("./api/api.js")).apiStream },
  database: { stream: async () => (await import("./database/database.js")).databaseStream },
  sftp: {
    async *files(context) {
      yield* (await import("./sftp/sftp.js")).sftpFiles(context);
    },
  },
  kafka,
  "external-kafka": kafka,
};

export function handlerOf({ source }: Config): (typeof HANDLERS)[Source["type"]] {
  return HANDLERS[source.type];
}
