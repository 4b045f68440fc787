/**
 * The URL of a build artifact in dist/. It resolves the same from src/ and dist/, so tests of the source find it too.
 */
export function builtFile(path: string): URL {
  return new URL(`../../dist/${path}`, import.meta.url);
}
