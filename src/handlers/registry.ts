import type { Source } from "../schema/config.js";
import { uploadedFiles } from "./file.js";
import type { Handler } from "./handler.js";

export const HANDLERS: Record<Source["type"], Handler> = {
  file: uploadedFiles,
  "very-large-file": uploadedFiles,
  "external-api": uploadedFiles,
};
