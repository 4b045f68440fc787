import { stat } from "node:fs/promises";
import { localInput } from "../formats/local-input.js";
import type { Input } from "../formats/read-context.js";
import { asSample } from "../inspect/preview.js";
import { UsageError } from "../lib/problem.js";
import { findLocalFiles, uploadNameOf } from "../run/upload.js";
import { requireFile } from "./inputs.js";

/** A folder or a ZIP as `files`, or any other file as `input`. Each has the name that an upload of it would have. */
export async function requireSample(path: string): Promise<{ files?: Input[]; input?: Input }> {
  const isFolder = (await stat(path).catch(() => undefined))?.isDirectory();
  if (!isFolder) {
    const input = { ...(await localInput(await requireFile(path))), name: uploadNameOf(path) };
    return asSample(input);
  }
  const files: Input[] = [];
  for (const file of await findLocalFiles([path])) files.push({ ...(await localInput(file.path)), name: file.name });
  if (files.length === 0) throw new UsageError("FILE_UNREADABLE", `${path} holds no files`, "Check the path.");
  return { files };
}
