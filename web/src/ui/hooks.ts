import { useEffect, useState } from "react";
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
