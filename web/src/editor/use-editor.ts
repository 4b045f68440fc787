import { keepPreviousData, useMutation, useQuery, type UseQueryResult } from "@tanstack/react-query";
import { useState } from "react";
import { useLocation } from "wouter";
import { isPipelineId, pipelineIdFrom } from "../../../src/schema/pipeline-id.js";
import { ApiError, call, exists, path } from "../api/client.js";
import { useAction } from "../api/queries.js";
import type { Accepted, Config, Problem, Remark } from "../api/types.js";
import { uploadFile } from "../api/uploads.js";
import { type Kind, kindOf, takesFiles } from "../pipelines/describe.js";
import { useSession } from "../sign-in/session.js";
import { useSettled } from "../ui/hooks.js";
import { readConfig, valueAt, withValue, withValues } from "./config-text.js";
import { type ExactSample, guesses, readingOf, samplingConfig, takeSample } from "./sampling.js";
import { withoutHidden } from "./setting-fields.js";
import { blankConfig } from "./settings.js";

/** From this size a run should store parts, and resume inside the file. */
const VERY_LARGE_BYTES = 256e6;

export interface Editor {
  text: string;
  setText: (text: string) => void;
  /** Undefined while the text is not a JSON object. */
  config?: Partial<Config>;
  kind?: Kind;
  setKind: (kind: Kind) => void;
  problems: Problem[];
  /** Whether the user has asked for something that needs the config to be whole. */
  hasTried: boolean;
  files: File[];
  setFiles: (files: File[]) => void;
  /** The first file is too large for a preview, until it is uploaded. */
  needsUpload: boolean;
  sample: UseQueryResult<ExactSample>;
  isSampleOld: boolean;
  guessNotices: Remark[];
  fetchSample: () => void;
  isFetching: boolean;
  fetchError: Error | null;
  save: (then: "run" | "stop") => void;
  isSaving: boolean;
  saveError: Error | null;
}

/** `storedId` is that of the pipeline being edited. */
export function useEditor(firstText: string, storedId?: string): Editor {
  const session = useSession();
  const [, navigate] = useLocation();
  const [text, setText] = useState(firstText);
  const [files, setFiles] = useState<File[]>([]);
  const [hasTried, setTried] = useState(false);
  /** A new pipeline is stored early if its file must be uploaded to be sampled. */
  const [ownId, setOwnId] = useState(storedId);
  const [uploaded, setUploaded] = useState<{ to: string; files: File[] }>();
  /** The config under which the source itself was last read. */
  const [asked, setAsked] = useState<{ config: string; time: number }>();

  const config = readConfig(text);
  const kind = config && kindOf(config);
  const inboxOf = ({ id, source }: Partial<Config> = {}): string => `${id} ${source?.type}`;
  const unsent = takesFiles(kind)
    ? files.filter((file) => uploaded?.to !== inboxOf(config) || !uploaded.files.includes(file))
    : [];
  const small = takesFiles(kind) && files[0] && files[0].size <= session.max_body_bytes ? files[0] : undefined;

  const settled = useSettled(text);
  const problems = useQuery({
    queryKey: ["problems", settled, ownId],
    queryFn: ({ signal }) => problemsIn(settled, storedId, ownId, signal),
    placeholderData: keepPreviousData,
    gcTime: 0,
  });

  const guess = useMutation({
    async mutationFn({ from, file }: { from: string; file?: File }) {
      const { values, notices } = await guesses(from, file);
      const apply = (to: string): string => withoutHidden(to, withValues(to, values));
      setText(apply);
      return { text: apply(from), notices };
    },
  });

  // A file is read again at each change. A server is called only when the user asks.
  const sampled = small ? samplingConfig(settled) : asked?.config;
  const sample = useQuery({
    queryKey: ["sample", sampled, small && [small.name, small.size, small.lastModified], asked?.time],
    queryFn: ({ signal }) => takeSample(sampled!, small, signal),
    enabled:
      sampled !== undefined &&
      !guess.isPending &&
      (!small || settled === text) &&
      config?.source !== undefined &&
      valueAt(config, "source.format") !== "other",
    placeholderData: (earlier) => (sampled === undefined ? undefined : earlier),
    staleTime: Infinity,
    gcTime: 0,
  });

  async function store(json: string): Promise<Config> {
    const [problem] = await problemsIn(json, storedId, ownId);
    if (problem) throw new ApiError("The config is not ready", "See what is marked in the form, or under the JSON.");
    const whole = readConfig(json) as Config;
    await call("PUT", path`/pipelines/${whole.id}`, json);
    setOwnId(whole.id);
    for (const [index, file] of unsent.entries()) {
      await uploadFile(whole, file, session);
      setUploaded({
        to: inboxOf(whole),
        files: files.filter((one) => !unsent.includes(one) || unsent.indexOf(one) <= index),
      });
    }
    return whole;
  }

  const needsUpload = !small && unsent.length > 0;
  const fetching = useMutation({
    async mutationFn() {
      // A new pipeline must not start on its schedule before it is set up.
      if (needsUpload) await store(storedId ? text : samplingConfig(text));
      const isUnread = ["records_path", "pagination"].every((key) => valueAt(config, `source.${key}`) === undefined);
      const guessed =
        !storedId && isUnread && (needsUpload || (kind === "api" && !asked))
          ? await guess.mutateAsync({ from: text })
          : { text };
      setAsked({ config: samplingConfig(guessed.text), time: Date.now() });
    },
  });

  const saving = useAction(async (then: "run" | "stop"): Promise<string> => {
    const { id, documents } = await store(text);
    if (then === "run") return path`/runs/${(await call<Accepted>("POST", path`/pipelines/${id}/runs`)).run_id}`;
    return documents && kind === "documents" ? path`/documents?pipeline=${id}` : path`/pipelines/${id}`;
  });

  return {
    ...{ text, setText, config, kind, hasTried, files, needsUpload, sample },
    problems: problems.data ?? [],
    setKind(next) {
      const keepsFiles = [kind, next].every((one) => one === "file" || one === "very-large-file");
      setText(keepsFiles ? withValue(text, "source.type", next) : blankConfig(next, config?.id));
      if (!keepsFiles) setFiles([]);
      for (const state of [guess, fetching, saving]) state.reset();
      setAsked(undefined);
      setTried(false);
    },
    setFiles(next) {
      const [first] = next;
      setFiles(next);
      setAsked(undefined);
      guess.reset();
      if (!first || storedId) return;
      const isVeryLarge = kind === "file" && next.some(({ size }) => size >= VERY_LARGE_BYTES);
      const named = withValues(text, {
        id: config?.id || pipelineIdFrom(first.name),
        "source.type": isVeryLarge ? "very-large-file" : kind,
      });
      setText(named);
      if (first.size <= session.max_body_bytes) guess.mutate({ from: named, file: first });
    },
    isSampleOld: !small && asked !== undefined && readingOf(asked.config) !== readingOf(text),
    guessNotices: guess.data?.notices ?? [],
    fetchSample: () => (setTried(true), fetching.mutate()),
    isFetching: fetching.isPending || guess.isPending || sample.isFetching,
    fetchError: fetching.error ?? sample.error,
    save: (then) => (setTried(true), saving.mutate(then, { onSuccess: (address) => navigate(address) })),
    isSaving: saving.isPending,
    saveError: saving.error,
  };
}

async function problemsIn(text: string, storedId?: string, ownId?: string, signal?: AbortSignal): Promise<Problem[]> {
  const id = readConfig(text)?.id;
  const atId = (message: string, hint: string): Problem[] => [
    { code: "CONFIG_INVALID", path: "id", message: `id ${message}`, hint },
  ];
  if (storedId && id && id !== storedId) return atId("cannot be changed", `Set it back to ${storedId}.`);
  try {
    await call("POST", "/validate", text, signal);
  } catch (error) {
    if (error instanceof ApiError && error.status === 403)
      return atId("is not one that your account may use", error.hint);
    if (error instanceof ApiError && error.problems.length > 0) return error.problems;
    throw error;
  }
  // Storing would replace that pipeline's config, or add to its data.
  const isTaken = isPipelineId(id) && id !== ownId && (await exists(path`/pipelines/${id}`));
  return isTaken ? atId("is taken by another pipeline", "Choose another name.") : [];
}
