/** The second `export.csv` is `export~2.csv`. */
export function numbered(name: string, number: number): string {
  return number === 1 ? name : name.replace(/(?<=[^/])(\.[^/.]+(\.gz)?)?$/, (ending) => `~${number}${ending}`);
}
