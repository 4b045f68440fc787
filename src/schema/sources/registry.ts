import type { Static, TObject } from "@sinclair/typebox";
import { apiSpec } from "./api.js";
import { databaseSpec } from "./database.js";
import { externalKafkaSpec, kafkaSpec } from "./kafka.js";
import { s3Spec } from "./s3.js";
import { sftpSpec } from "./sftp.js";
import type { SourceSpec } from "./spec.js";
import { externalApiSpec, fileSpec, veryLargeFileSpec } from "./uploads.js";
import { urlSpec } from "./url.js";

/** Every source type, in the order of the config reference. */
export const SOURCE_SPECS = [
  fileSpec,
  veryLargeFileSpec,
  externalApiSpec,
  apiSpec,
  kafkaSpec,
  externalKafkaSpec,
  databaseSpec,
  sftpSpec,
  s3Spec,
  urlSpec,
];

type AnySource = Static<(typeof SOURCE_SPECS)[number]["schema"]>;
type AnySpec = SourceSpec<TObject, AnySource>;

const SPECS_BY_TYPE = new Map<AnySource["type"], AnySpec>(
  SOURCE_SPECS.map((spec) => [spec.schema.properties.type.const, spec]),
);

export function specOf({ type }: Pick<AnySource, "type">): AnySpec {
  return SPECS_BY_TYPE.get(type)!;
}

/** The source types that have a trait, for a message that lists them. */
export function sourceTypesWhere(hasTrait: (spec: AnySpec) => boolean): AnySource["type"][] {
  return [...SPECS_BY_TYPE.keys()].filter((type) => hasTrait(specOf({ type })));
}
