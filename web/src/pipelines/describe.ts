import type { Config, Source } from "../api/types.js";

/** What people choose between. Documents are files with `documents` set. */
export type Kind = Source["type"] | "documents";

export const KINDS: Record<Kind, string> = {
  file: "Files",
  "very-large-file": "Very large files",
  api: "HTTP API",
  kafka: "Kafka topic",
  "external-kafka": "Other Kafka",
  database: "PostgreSQL",
  sftp: "SFTP folder",
  s3: "S3 bucket",
  url: "File at a URL",
  "external-api": "Pushed records",
  documents: "Documents",
};

/** Whether the editor and the pipeline's page offer uploads. Documents are added on a page of their own. */
const TAKES_FILES: Record<Kind, boolean> = {
  file: true,
  "very-large-file": true,
  api: false,
  kafka: false,
  "external-kafka": false,
  database: false,
  sftp: false,
  s3: false,
  url: false,
  "external-api": true,
  documents: false,
};

export function kindOf({ source, documents }: Partial<Config>): Kind | undefined {
  if (documents && source?.type === "file") return "documents";
  return source && Object.hasOwn(KINDS, source.type) ? source.type : undefined;
}

export function takesFiles(kind?: Kind): boolean {
  return kind !== undefined && TAKES_FILES[kind];
}

export function sourceName(config?: Config): string {
  return config ? KINDS[kindOf(config)!] : "Command line";
}
