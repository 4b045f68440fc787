/** One record of a source. Every source holds rows of this shape, so that one checker serves all. */
export interface Row {
  id: number;
  /** A number with more digits than a double has, or text that makes the row a reject. */
  amount: string;
  text: string;
}

export const PINS = { amount: { type: "number" } };

export function isSound({ amount }: Row): boolean {
  return /^\d/.test(amount);
}

export function rowOf(id: number, version = 1): Row {
  const amount = id % 97 === 0 ? "unknown" : `${100_000_000_000_000 + id}.10`;
  return { id, amount, text: `row ${id}, version ${version}, "größe" ${"x".repeat(id % 50)}` };
}

export function jsonOf(row: Row): string {
  return `{"id":${row.id},"amount":${isSound(row) ? row.amount : JSON.stringify(row.amount)},"text":${JSON.stringify(row.text)}}`;
}

export function jsonLinesOf(rows: Row[]): string {
  return rows.map((row) => `${jsonOf(row)}\n`).join("");
}

export function csvOf(rows: Row[]): string {
  return `id,amount,text\n${rows.map(({ id, amount, text }) => `${id},${amount},"${text.replaceAll('"', '""')}"\n`).join("")}`;
}
