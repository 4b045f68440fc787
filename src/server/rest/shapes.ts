import type { Readable } from "node:stream";
import { type TArray, type TObject, type TOptional, type TSchema, type TString, Type } from "@sinclair/typebox";
import { oneOf, section } from "../../schema/building-blocks.js";
import { Config } from "../../schema/config.js";
import type { ExactJson } from "../../schema/exact-json.js";

// What the routes take and give. The compiler checks each handler's result against these.

const { Optional, String: Text, Integer, Array: List } = Type;
const Time = Text({ format: "date-time" });

export const PATH_PARAMETERS = {
  id: Config.properties.id,
  name: Text({ minLength: 1, description: "It may hold slashes." }),
  run_id: Text({ pattern: "^[\\w-]{1,64}$" }),
  document_id: Text({ pattern: "^[\\w.-]{1,200}$" }),
  upload_id: Text({ pattern: "^[\\w-]{1,64}$" }),
};

export const Bytes = Type.Unsafe<Readable>({ type: "string", format: "binary" });

const DEFAULT_LIMIT = 100;
export const paging = {
  limit: Optional(
    Integer({ minimum: 1, maximum: 1000, default: DEFAULT_LIMIT, description: "The most that a page holds." }),
  ),
  after: Optional(Text({ maxLength: 2000, description: "The `next` of the page before." })),
};

export function pageOf<T extends TSchema>(item: T): TObject<{ items: TArray<T>; next: TOptional<TString> }> {
  return section({ items: List(item), next: Optional(Text({ description: "Absent on the last page." })) });
}

/** Makes a page of up to one entry more than the limit, each with its place. */
export function page<T>(entries: [place: string, item: T][], limit: number): { items: T[]; next?: string } {
  return {
    items: entries.slice(0, limit).map(([, item]) => item),
    next: entries.length > limit ? entries[limit - 1]![0] : undefined,
  };
}

export const Remark = section({ code: Text(), message: Text(), source: Optional(Text()) });

const problemKeys = { code: Text(), message: Text(), hint: Text(), source: Optional(Text()) };
export const Problem = section({
  ...problemKeys,
  path: Optional(Text()),
  file: Optional(Text()),
  line: Optional(Integer()),
});

export const ProblemDetails = section({
  ...{ type: Text(), title: Text(), status: Integer(), detail: Text(), instance: Text(), code: Text() },
  hint: Text({ description: "What to do about it." }),
  errors: Optional(List(Problem, { description: "Each fault of a config." })),
});

export const StoredFile = section({ key: Text(), records: Integer(), bytes: Integer(), sha256: Text() });

export const RunState = oneOf(["queued", "running", "completed", "partial", "failed", "cancelled"], {});

export const Run = section(
  {
    ...{ pipeline: Text(), run_id: Text(), correlation_id: Optional(Text()), state: RunState },
    ...{ started_at: Optional(Time), finished_at: Optional(Time) },
    counts: section({ read: Integer(), written: Integer(), rejected: Integer(), skipped: Integer() }),
    ...{ files: List(StoredFile), notices: List(Remark), errors: List(Problem) },
    totals: section({ files: Integer(), notices: Integer(), errors: Integer() }),
    documents: Optional(section({ searchable: Integer(), skipped: Integer(), failed: Integer(), deleted: Integer() })),
  },
  { description: "The receipt, or what is committed so far." },
);

export const Accepted = section({ pipeline: Text(), run_id: Text(), correlation_id: Optional(Text()) });

export const Reject = section({
  id: Optional(Text()),
  source: Text(),
  position: Type.Partial(
    section({ page: Integer(), partition: Integer(), offset: Integer(), line: Integer(), record: Integer() }),
  ),
  ...{ reason: Text(), raw: Text(), raw_base64: Optional(Text()), retryable: Type.Boolean() },
});

export const Sample = section({
  records: List(Type.Unsafe<ExactJson>({ description: "A record, with its exact digits." })),
  ...{ rejects: List(Reject), notices: List(Remark), errors: List(Problem) },
});

export const Pipeline = section({
  id: Text(),
  state: oneOf(["new", "queued", "running", "interrupted", "completed", "partial", "failed", "cancelled"], {
    description: "That of its current run, or else of its last.",
  }),
  config: Optional(
    Type.Unsafe<Config>({
      type: "object",
      description: "With `[hidden]` for each credential. Absent if only the command line has run it.",
    }),
  ),
  ...{
    created_at: Optional(Time),
    updated_at: Optional(Time),
    last_success_at: Optional(Time),
    next_run_at: Optional(Time),
  },
  ...{ last_run_id: Optional(Text()), last_commit: Integer() },
  ...{ files: Integer(), records: Integer(), bytes: Integer(), rejects: Integer() },
  waiting: Optional(section({ until: Time, reason: Text() })),
});
