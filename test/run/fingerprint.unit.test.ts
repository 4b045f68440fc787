import { expect, test } from "vitest";
import { outputFingerprint } from "../../src/run/fingerprint.js";

const STEPS = {
  fields: ["id"],
  contract: { required: ["id"] },
  filter: "id > 1",
  transform: "{'id': id}",
  enrich: { url: "https://example.com/${record.id}", into: "detail" },
  output: { compression: "gzip" },
};

// Stores hold these digests. If one changes, every user's uploads are converted again.
const PINNED = [
  {
    source: { type: "file", format: "csv", csv: { delimiter: ";" }, encoding: "windows-1250" },
    plain: "d502131266d0ee4cef5c50a9",
    withSteps: "5206ecb27c391b9d81641f59",
  },
  {
    source: { type: "very-large-file", format: "parquet" },
    plain: "97ec1ef2102918e0d66c044e",
    withSteps: "21b03f10bbd2e855a1d18795",
  },
  {
    source: { type: "external-api", records_path: "data" },
    plain: "26b59fb633c067f0e7c95f48",
    withSteps: "1b0e0d13eded529e4e519b72",
  },
  {
    source: { type: "api", url: "https://example.com/readings", format: "xml", xml: { arrays: ["tag"] } },
    plain: "a5dac9a3d7169d0afe8483c3",
    withSteps: "387d1cb695c14780465c8017",
  },
  {
    source: { type: "kafka", topic: "readings" },
    plain: "85785a5c0313307c277162e8",
    withSteps: "df17ca6351435054a4f9b845",
  },
  {
    source: { type: "external-kafka", topic: "readings", brokers: "example.com:9092", format: "xml" },
    plain: "3716db6c4f4875c46754c735",
    withSteps: "54c4c2d1c425c427a06ec3fa",
  },
  {
    source: {
      type: "database",
      url: "postgres://reader@example.com/app",
      table: "readings",
      cursor: "id",
      columns: { id: { type: "string" } },
    },
    plain: "19fb766946dff625f5a64ae9",
    withSteps: "d837c6a430c8c42e5539a370",
  },
  {
    source: {
      type: "sftp",
      host: "example.com",
      username: "reader",
      directory: "/out",
      format: "json",
      records_path: "items",
    },
    plain: "9ccb2e6ac791ded997e3fbf8",
    withSteps: "25e3148e75e88890ad67798a",
  },
];

test.each(PINNED)(
  "the output fingerprint of a $source.type source is the stored one",
  ({ source, plain, withSteps }) => {
    expect(outputFingerprint({ id: "a", source })).toBe(plain);
    expect(outputFingerprint({ id: "a", source, ...STEPS })).toBe(withSteps);
  },
);
