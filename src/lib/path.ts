/** The step `[]`: every element of an array. */
export const EACH = Symbol("each");
export type PathStep = string | typeof EACH;

const SEGMENT = /(?:"((?:[^"\\]|\\["\\])*)"|([^."][^.]*?)??)((?:\[\])*)(\.|$)/y;

/** Parses `data.items`, `tags[].name` or `"a.b".c`. Returns undefined for a malformed path. */
export function tryParsePath(path: string): PathStep[] | undefined {
  const steps: PathStep[] = [];
  SEGMENT.lastIndex = 0;
  for (;;) {
    const match = SEGMENT.exec(path);
    if (!match) return undefined;
    const [, quoted, bare, brackets = "", dot] = match;
    const key = quoted?.replace(/\\(.)/g, "$1") ?? bare;
    if (key !== undefined) steps.push(key);
    else if (steps.length > 0 || brackets === "") return undefined;
    for (let i = 0; i < brackets.length; i += 2) steps.push(EACH);
    if (dot === "") return steps;
  }
}

/** Text that is no path, such as the header `No.`, names one key. */
export function parsePath(path: string): PathStep[] {
  return tryParsePath(path) ?? [path];
}

export function pathKeys(path: string): string[] {
  return parsePath(path).filter((step) => step !== EACH);
}

export function formatPath(steps: readonly PathStep[]): string {
  return steps
    .map((step, index) => {
      if (step === EACH) return "[]";
      const key = /^$|^"|\.|\[\]$/.test(step) ? `"${step.replace(/["\\]/g, "\\$&")}"` : step;
      return index === 0 ? key : `.${key}`;
    })
    .join("");
}
