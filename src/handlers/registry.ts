import type { Config, Source } from "../schema/config/config.js";
import { uploadedFiles } from "./file.js";
import type { Handler } from "./handler.js";
import type { StreamSource } from "./stream-source.js";

const kafka = { feed: async (): Promise<StreamSource> => (await import("./kafka/kafka.js")).kafkaStream };

/** A stream's code is loaded on demand, with the client that it needs. */
const HANDLERS: Record<Source["type"], { units: Handler } | { feed: () => Promise<StreamSource> }> = {
  file: { units: uploadedFiles },
  "very-large-file": { units: uploadedFiles },
  "external-api": { units: uploadedFiles },
  api: { feed: async () => (await import("./api/api.js")).apiStream },
  database: { feed: async () => (await import("./database/database.js")).databaseStream },
  sftp: {
    async *units(context) {
      yield* (await import("./sftp/sftp.js")).sftpFiles(context);
    },
  },
  kafka,
  "external-kafka": kafka,
};

export function handlerOf({ source }: Config): (typeof HANDLERS)[Source["type"]] {
  return HANDLERS[source.type];
}
