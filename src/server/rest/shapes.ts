import type { Readable } from "node:stream";
import { type TArray, type TObject, type TOptional, type TSchema, type TString, Type } from "@sinclair/typebox";
import { oneOf, section } from "../../schema/building-blocks.js";
import { Config } from "../../schema/config.js";
import type { ExactJson } from "../../schema/exact-json.js";
import { NAME } from "../../schema/workflow.js";

// What the routes take and give. The compiler checks each handler's result against these.

const Name = Type.String({ pattern: NAME.source });
const Time = Type.String({ format: "date-time" });

export const PATH_PARAMETERS = {
  id: Config.properties.id,
  name: Type.String({ minLength: 1, description: "It may hold slashes." }),
  workflow: Name,
  expression: Name,
  tag: Name,
  run_id: Type.String({ pattern: "^[\\w-]{1,64}$" }),
  document_id: Type.String({ pattern: "^[\\w.-]{1,200}$" }),
  upload_id: Type.String({ pattern: "^[\\w-]{1,64}$" }),
};

export const Bytes = Type.Unsafe<Readable>({ type: "string", format: "binary" });

const DEFAULT_LIMIT = 100;
export const paging = {
  limit: Type.Optional(
    Type.Integer({ minimum: 1, maximum: 1000, default: DEFAULT_LIMIT, description: "The most that a page holds." }),
  ),
  after: Type.Optional(Type.String({ maxLength: 2000, description: "The `next` of the page before." })),
};

export function pageOf<T extends TSchema>(item: T): TObject<{ items: TArray<T>; next: TOptional<TString> }> {
  return section({
    items: Type.Array(item),
    next: Type.Optional(Type.String({ description: "Absent on the last page." })),
  });
}

/** Makes a page of up to one entry more than the limit, each with its place. */
export function page<T>(entries: [place: string, item: T][], limit: number): { items: T[]; next?: string } {
  return {
    items: entries.slice(0, limit).map(([, item]) => item),
    next: entries.length > limit ? entries[limit - 1]![0] : undefined,
  };
}

export const Remark = section({ code: Type.String(), message: Type.String(), source: Type.Optional(Type.String()) });

const problemKeys = {
  code: Type.String(),
  message: Type.String(),
  hint: Type.String(),
  source: Type.Optional(Type.String()),
};
export const Problem = section({
  ...problemKeys,
  path: Type.Optional(Type.String()),
  file: Type.Optional(Type.String()),
  line: Type.Optional(Type.Integer()),
});

export const ProblemDetails = section({
  ...{
    type: Type.String(),
    title: Type.String(),
    status: Type.Integer(),
    detail: Type.String(),
    instance: Type.String(),
    code: Type.String(),
  },
  hint: Type.String({ description: "What to do about it." }),
  errors: Type.Optional(Type.Array(Problem, { description: "Each fault of a config." })),
});

export const StoredFile = section({
  key: Type.String(),
  records: Type.Integer(),
  bytes: Type.Integer(),
  sha256: Type.String(),
});

export const RunState = oneOf(["queued", "running", "completed", "partial", "failed", "cancelled"], {});

export const Run = section(
  {
    ...{
      pipeline: Type.String(),
      run_id: Type.String(),
      correlation_id: Type.Optional(Type.String()),
      state: RunState,
    },
    ...{ started_at: Type.Optional(Time), finished_at: Type.Optional(Time) },
    counts: section({
      read: Type.Integer(),
      written: Type.Integer(),
      rejected: Type.Integer(),
      skipped: Type.Integer(),
    }),
    ...{ files: Type.Array(StoredFile), notices: Type.Array(Remark), errors: Type.Array(Problem) },
    totals: section({ files: Type.Integer(), notices: Type.Integer(), errors: Type.Integer() }),
    documents: Type.Optional(
      section({ searchable: Type.Integer(), skipped: Type.Integer(), failed: Type.Integer(), deleted: Type.Integer() }),
    ),
  },
  { description: "The receipt, or what is committed so far." },
);

export const Accepted = section({
  pipeline: Type.String(),
  run_id: Type.String(),
  correlation_id: Type.Optional(Type.String()),
});

export const Reject = section({
  id: Type.Optional(Type.String()),
  source: Type.String(),
  position: Type.Partial(
    section({
      page: Type.Integer(),
      partition: Type.Integer(),
      offset: Type.Integer(),
      line: Type.Integer(),
      record: Type.Integer(),
    }),
  ),
  ...{ reason: Type.String(), raw: Type.String(), raw_base64: Type.Optional(Type.String()), retryable: Type.Boolean() },
});

export const Sample = section({
  records: Type.Array(Type.Unsafe<ExactJson>({ description: "A record, with its exact digits." })),
  ...{ rejects: Type.Array(Reject), notices: Type.Array(Remark), errors: Type.Array(Problem) },
});

export const Pipeline = section({
  id: Type.String(),
  state: oneOf(["new", "queued", "running", "interrupted", "completed", "partial", "failed", "cancelled"], {
    description: "That of its current run, or else of its last.",
  }),
  config: Type.Optional(
    Type.Unsafe<Config>({
      type: "object",
      description: "With `[hidden]` for each credential. Absent if only the command line has run it.",
    }),
  ),
  ...{
    created_at: Type.Optional(Time),
    updated_at: Type.Optional(Time),
    last_success_at: Type.Optional(Time),
    next_run_at: Type.Optional(Time),
  },
  ...{ last_run_id: Type.Optional(Type.String()), last_commit: Type.Integer() },
  ...{ files: Type.Integer(), records: Type.Integer(), bytes: Type.Integer(), rejects: Type.Integer() },
  targets: Type.Array(
    section({
      ...{
        target: Type.String(),
        backlog: Type.Integer(),
        sent: Type.Integer(),
        rejected: Type.Integer(),
        failures: Type.Integer(),
      },
      ...{ failure: Type.Optional(Type.String()), last_rejected: Type.Array(Problem) },
    }),
  ),
  waiting: Type.Optional(section({ until: Time, reason: Type.String() })),
});
