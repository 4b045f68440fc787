import { useMutation, useQuery } from "@tanstack/react-query";
import { useMemo, useState } from "react";
import { LIMITS } from "../../../src/lib/limits.js";
import type { Remark } from "../api/types.js";
import { useSession } from "../sign-in/session.js";
import { useDebounced } from "../ui/hooks.js";
import { readConfig, valueIn, withValues } from "./config-text.js";
import { type ExactSample, type Guess, guesses, readingOf, samplingConfig, takeSample } from "./sampling.js";
import { withoutHidden } from "./setting-fields.js";

/** What belongs to the records may stand after them, in a file that is small enough to be one record. */
const HEAD_BYTES = LIMITS.recordBytes;

interface Fetch {
  /** Puts the file where the server can read it. */
  upload?: () => Promise<unknown>;
  mayGuess: boolean;
}

export interface Sampler {
  sample?: ExactSample;
  /** The config has changed since the source was read. */
  isOld: boolean;
  guessNotices: Remark[];
  isFetching: boolean;
  isUploading: boolean;
  error: Error | null;
  fetch: (how: Fetch) => void;
  guessFrom: (file: File, text: string) => Promise<unknown>;
  reset: () => void;
}

/** A small file is read again at each change of the config. Any other source is read only when the user asks. */
export function useSampler(
  text: string,
  file: File | undefined,
  edit: (how: (text: string) => string) => void,
): Sampler {
  const { max_body_bytes, pipelines } = useSession();
  const [asked, setAsked] = useState<{ config: string; reading: string; upload?: string; time: number }>();
  const config = readConfig(text);
  const small = file && file.size <= max_body_bytes ? file : undefined;

  const guess = useMutation({
    async mutationFn({ from, ask }: { from: string; ask: () => Promise<Guess> }) {
      const found = await ask();
      const apply = (to: string): string => withoutHidden(to, withValues(to, found.values));
      // What the user has typed meanwhile counts for more.
      edit((now) => (same(readConfig(now), readConfig(from), "source") ? apply(now) : now));
      return { ...found, text: apply(from) };
    },
  });

  /** Only for a new address, and never over what the user has set. */
  function wantsGuess(): boolean {
    const guessed = guess.data && readConfig(guess.data.text);
    const isUntouched = (at: string): boolean => same(config, guessed, at) || valueIn(config, at) === undefined;
    return (
      config?.source?.type === "api" &&
      !(guess.data && same(config, guessed, "source.url")) &&
      ["source.records_path", "source.pagination"].every(isUntouched)
    );
  }

  const fetching = useMutation({
    async mutationFn({ upload, mayGuess }: Fetch) {
      await upload?.();
      const ready =
        mayGuess && wantsGuess()
          ? await guess.mutateAsync({ from: text, ask: () => guesses(samplingConfig(text)) })
          : { text };
      const reading = readingOf(readConfig(ready.text));
      return { config: samplingConfig(ready.text), reading, upload: upload && file?.name, time: Date.now() };
    },
  });

  const debounced = useDebounced(text);
  const sampled = useMemo(() => (small ? samplingConfig(debounced) : asked?.config), [small, debounced, asked]);
  const query = useQuery({
    queryKey: ["sample", sampled, small && [small.name, small.size, small.lastModified], asked?.time],
    queryFn: ({ signal }) => takeSample(sampled!, small ?? asked?.upload, signal),
    enabled:
      sampled !== undefined &&
      !guess.isPending &&
      (!small || debounced === text) &&
      valueIn(config, "source.format") !== "other",
    placeholderData: (earlier) => (sampled === undefined ? undefined : earlier),
    staleTime: Infinity,
    gcTime: 0,
  });

  return {
    sample: query.data,
    isOld: !small && asked !== undefined && asked.reading !== readingOf(config),
    guessNotices: guess.data?.notices ?? [],
    isFetching: fetching.isPending || guess.isPending || query.isFetching,
    isUploading: fetching.isPending && fetching.variables.upload !== undefined,
    error: fetching.error ?? query.error,
    // After a reset this callback is dropped, and with it the sample of a source that is no longer chosen.
    fetch: (how) => fetching.mutate(how, { onSuccess: setAsked }),
    guessFrom(sample, from) {
      // Under a config of its own, since the user's may not be valid yet.
      const plain = JSON.stringify({ id: pipelines?.[0] ?? "sample", source: { type: "file", format: "csv" } });
      const head = new File([sample.slice(0, Math.min(HEAD_BYTES, max_body_bytes))], sample.name);
      // The sample says what is wrong with a file that cannot be read.
      return guess.mutateAsync({ from, ask: () => guesses(plain, head) }).catch(() => undefined);
    },
    reset() {
      guess.reset();
      fetching.reset();
      setAsked(undefined);
    },
  };
}

function same(one: unknown, other: unknown, at: string): boolean {
  return JSON.stringify(valueIn(one, at)) === JSON.stringify(valueIn(other, at));
}
