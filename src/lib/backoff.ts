/** Exponential back-off: the pause doubles after each failure in a row, up to a limit. */
export interface Backoff {
  firstMs: number;
  maxMs: number;
}

/** The pause after this many failures in a row, counted from 1. */
export function backoffMs({ firstMs, maxMs }: Backoff, failures: number): number {
  return Math.min(maxMs, firstMs * 2 ** (failures - 1));
}
