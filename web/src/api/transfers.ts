import { useSyncExternalStore } from "react";
import { ApiError } from "./client.js";

export interface Sending {
  signal: AbortSignal;
  onProgress: (sentBytes: number) => void;
}

export interface Transfer {
  id: number;
  file: File;
  sentBytes: number;
  cancel: () => void;
}

// Uploads outlive the view that started them.
let transfers: Transfer[] = [];
let started = 0;
const watchers = new Set<() => void>();

function change(next: Transfer[]): void {
  transfers = next;
  window.onbeforeunload = next.length > 0 ? (event) => event.preventDefault() : null;
  for (const watcher of watchers) watcher();
}

function watch(watcher: () => void): () => void {
  watchers.add(watcher);
  return () => watchers.delete(watcher);
}

export function useTransfers(): Transfer[] {
  return useSyncExternalStore(watch, () => transfers);
}

/** Lists the file, with its progress, for as long as `send` takes. */
export async function transfer<Result>(file: File, send: (sending: Sending) => Promise<Result>): Promise<Result> {
  const id = ++started;
  const stop = new AbortController();
  const cancel = (): void =>
    stop.abort(new ApiError(`The upload of ${file.name} was cancelled`, "Nothing of it is stored."));
  change([...transfers, { id, file, sentBytes: 0, cancel }]);
  try {
    return await send({
      signal: stop.signal,
      onProgress: (sentBytes) => change(transfers.map((one) => (one.id === id ? { ...one, sentBytes } : one))),
    });
  } finally {
    change(transfers.filter((one) => one.id !== id));
  }
}
