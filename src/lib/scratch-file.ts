import { randomUUID } from "node:crypto";
import { type FileHandle, open, unlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** A temporary file with no name, so that a crash cannot leave it behind. */
export async function openScratchFile(): Promise<FileHandle> {
  const path = join(tmpdir(), `harvester-${randomUUID()}`);
  const file = await open(path, "wx+", 0o600);
  await unlink(path);
  return file;
}

/** A scratch file for readers and writers that need a path. The path is valid only while `use` runs. */
export async function* withScratchPath<T>(use: (path: string) => AsyncIterable<T>): AsyncGenerator<T> {
  const file = await openScratchFile();
  try {
    yield* use(`/dev/fd/${file.fd}`);
  } finally {
    await file.close();
  }
}
