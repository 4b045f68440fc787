import { leadingLines, LF } from "../../formats/ascii.js";
import type { Page } from "../../clients/replies/page.js";

const RECORDS_COMPARED = 100;

/**
 * Whether any of a page's first records is also on the previous page, a sign that the pages shifted or were reordered.
 */
export async function overlap(before: Page, page: Page): Promise<boolean> {
  const firsts = await firstRecordsOf(page);
  if (!firsts) return false;
  const checksums = new Set<number>();
  forEachChecksum(firsts, (checksum) => checksums.add(checksum));

  // Only a line with a matching checksum is decoded and compared.
  const candidates = new Set<string>();
  for await (const { lines } of before.blocks()) {
    forEachChecksum(lines, (checksum, start, end) => {
      if (checksums.has(checksum)) candidates.add(lines.toString("latin1", start, end));
    });
  }
  if (candidates.size === 0) return false;
  return firsts
    .toString("latin1")
    .split("\n")
    .some((line) => candidates.has(line));
}

async function firstRecordsOf(page: Page): Promise<Buffer | undefined> {
  for await (const { lines, count } of page.blocks()) {
    if (count > 0) return Buffer.from(lines.subarray(0, leadingLines(lines, (n) => n <= RECORDS_COMPARED).end));
  }
  return undefined;
}

function forEachChecksum(lines: Buffer, visit: (checksum: number, start: number, end: number) => void): void {
  const view = new DataView(lines.buffer, lines.byteOffset, lines.length);
  for (let start = 0, end; start < lines.length; start = end + 1) {
    end = lines.indexOf(LF, start);
    let checksum = end - start;
    for (let at = start; at + 4 <= end; at += 4) checksum = (Math.imul(checksum, 31) + view.getInt32(at, true)) | 0;
    visit(checksum, start, end);
  }
}
