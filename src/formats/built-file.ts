/** A file that only the build makes. The path is the same from src/ and from dist/, so tests of the source find it too. */
export function builtFile(path: string): URL {
  return new URL(`../../dist/${path}`, import.meta.url);
}
