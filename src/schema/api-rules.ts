import type { ApiSource } from "./api-source.js";
import { usesPlaceholder } from "./template.js";

export function usesWindow({ url, headers, query, body }: ApiSource): boolean {
  return usesPlaceholder([url, headers, query, body], /^window\./);
}
