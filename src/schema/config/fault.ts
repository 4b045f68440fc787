export type KeyPath = (string | number)[];

/** What is wrong with one key of a config. */
export interface Fault {
  at: KeyPath;
  message: string;
  hint: string;
}

export function valueAt(root: unknown, at: KeyPath): unknown {
  return at.reduce((value, key) => (value as Record<string | number, unknown> | undefined)?.[key], root);
}
