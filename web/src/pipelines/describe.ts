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
  "external-api": "Pushed records",
  documents: "Documents",
};

export function kindOf({ source, documents }: Partial<Config>): Kind | undefined {
  if (documents && source?.type === "file") return "documents";
  return source && Object.hasOwn(KINDS, source.type) ? source.type : undefined;
}

export function takesFiles(kind?: Kind): boolean {
  return kind === "file" || kind === "very-large-file" || kind === "external-api";
}

export function sourceName(config?: Config): string {
  return config ? KINDS[kindOf(config)!] : "Command line";
}
