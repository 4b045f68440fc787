import { type Dispatch, type SetStateAction, useEffect, useState } from "react";
import { useSearchParams } from "wouter";

const TYPING_PAUSE_MS = 300;

/** The value, once it has stopped changing. */
export function useSettled<Value>(value: Value): Value {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [value]);
  return settled;
}

/** The query of the view's address, and what changes some of it. */
export function useAddressQuery(): [Record<string, string | undefined>, (changes: Record<string, string>) => void] {
  const [params, setParams] = useSearchParams();
  const query = Object.fromEntries(params);
  return [query, (changes) => setParams(Object.entries({ ...query, ...changes }).filter(([, value]) => value))];
}

/** By entry of the history. It is kept in memory alone, since it may hold credentials. */
const unsaved = new Map<number, unknown>();

/** State that is there again on going back to its view, and that the browser asks about before it is lost. The last function forgets it. */
export function useUnsaved<Value>(
  first: Value,
  isChanged: (value: Value) => boolean,
): [Value, Dispatch<SetStateAction<Value>>, () => void] {
  const [entry] = useState(() => (history.state as { entry?: number } | null)?.entry ?? Math.random());
  const [value, setValue] = useState(() => (unsaved.get(entry) as Value | undefined) ?? first);
  const hasChanges = isChanged(value);
  useEffect(() => history.replaceState({ entry }, ""), [entry]);
  useEffect(() => {
    if (!hasChanges) return void unsaved.delete(entry);
    unsaved.set(entry, value);
    const ask = (event: Event): void => event.preventDefault();
    addEventListener("beforeunload", ask);
    return () => removeEventListener("beforeunload", ask);
  }, [entry, value, hasChanges]);
  return [value, setValue, () => unsaved.delete(entry)];
}
