import { type Dispatch, type SetStateAction, useEffect, useRef, useState } from "react";
import { useSearchParams } from "wouter";

const TYPING_PAUSE_MS = 300;

/** The value, once it has stopped changing. */
export function useDebounced<Value>(value: Value): Value {
  const [debounced, setDebounced] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setDebounced(value), TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [value]);
  return debounced;
}

/** The query of the view's address, and what changes some of it. */
export function useAddressQuery(): [Record<string, string | undefined>, (changes: Record<string, string>) => void] {
  const [params, setParams] = useSearchParams();
  const query = Object.fromEntries(params);
  return [query, (changes) => setParams(Object.entries({ ...query, ...changes }).filter(([, value]) => value))];
}

/** By entry of the history. It is kept in memory alone, since it may hold credentials. */
const unsaved = new Map<number, { revision: unknown; value: unknown }>();

interface Unsaved<Value> {
  value: Value;
  setValue: Dispatch<SetStateAction<Value>>;
  /** For a value that has been saved. It is not restored, unless it is set again. */
  forget: () => void;
}

/**
 * State that is there again on going back to its view, and that the browser asks about before it is lost.
 * `revision` names what is stored on the server. An edit of an older revision is not restored.
 */
export function useUnsaved<Value>(
  first: Value,
  isChanged: (value: Value) => boolean,
  revision?: string | number,
): Unsaved<Value> {
  const [entry] = useState(() => (history.state as { entry?: number } | null)?.entry ?? Math.random());
  const [value, setValue] = useState(() => {
    const kept = unsaved.get(entry);
    return kept && kept.revision === revision ? (kept.value as Value) : first;
  });
  // A ref, because the effect of a render from before the save may run after it.
  const isSaved = useRef(false);
  const hasChanges = isChanged(value);
  useEffect(() => history.replaceState({ entry }, ""), [entry]);
  useEffect(() => {
    if (!hasChanges || isSaved.current) return void unsaved.delete(entry);
    unsaved.set(entry, { revision, value });
    function ask(event: Event): void {
      if (!isSaved.current) event.preventDefault();
    }
    addEventListener("beforeunload", ask);
    return () => removeEventListener("beforeunload", ask);
  }, [entry, revision, value, hasChanges]);
  return {
    value,
    setValue(next) {
      isSaved.current = false;
      setValue(next);
    },
    forget() {
      isSaved.current = true;
      unsaved.delete(entry);
    },
  };
}
