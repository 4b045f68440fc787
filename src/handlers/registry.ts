import type { Config, Source } from "../schema/config/config.js";
import type { Feed } from "./feed.js";
import { uploadedFiles } from "./file.js";
import type { Handler } from "./handler.js";

const kafka = { feed: async (): Promise<Feed> => (await import("./kafka/kafka.js")).kafkaFeed };

/** A feed's code is loaded on demand, with the client that it needs. */
const HANDLERS: Record<Source["type"], { units: Handler } | { feed: () => Promise<Feed> }> = {
  file: { units: uploadedFiles },
  "very-large-file": { units: uploadedFiles },
  "external-api": { units: uploadedFiles },
  api: { feed: async () => (await import("./api/api.js")).apiFeed },
  database: { feed: async () => (await import("./database/database.js")).databaseFeed },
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
