import type { Config, Source } from "../schema/config/config.js";
import { unwrapping } from "./archives/unwrap.js";
import { uploadedFiles } from "./file.js";
import type { Handler } from "./handler.js";
import type { Spans } from "./span.js";
import type { StreamSource } from "./stream-source.js";

export interface StreamHandler {
  stream(): Promise<StreamSource>;
  spans(): Promise<Spans>;
}

const kafka: StreamHandler = {
  stream: async () => (await import("./kafka/kafka.js")).kafkaStream,
  spans: async () => (await import("./kafka/spans.js")).topicSpans,
};

/** A stream's code is loaded on demand, with the client that it needs. */
const HANDLERS: Record<Source["type"], { files: Handler; selectsItself?: true } | StreamHandler> = {
  file: { files: uploadedFiles },
  "very-large-file": { files: uploadedFiles },
  "external-api": { files: uploadedFiles },
  api: {
    stream: async () => (await import("./api/api.js")).apiStream,
    spans: async () => (await import("./api/spans.js")).apiSpans,
  },
  database: {
    stream: async () => (await import("./database/database.js")).databaseStream,
    spans: async () => (await import("./database/spans.js")).tableSpans,
  },
  sftp: {
    selectsItself: true,
    async *files(context) {
      yield* (await import("./sftp/sftp.js")).sftpFiles(context);
    },
  },
  s3: {
    async *files(context) {
      yield* (await import("./s3/s3.js")).s3Files(context);
    },
  },
  url: {
    // Its one file is always fetched, since an address such as `/download` does not show that it gives a ZIP.
    selectsItself: true,
    async *files(context) {
      yield* (await import("./url/url.js")).urlFiles(context);
    },
  },
  kafka,
  "external-kafka": kafka,
};

export function handlerOf({ source }: Config): { files: Handler } | StreamHandler {
  const handler = HANDLERS[source.type];
  return "files" in handler ? { files: unwrapping(handler.files, handler) } : handler;
}
