import type { ReactNode } from "react";
import type { Document } from "../api/types.js";
import { Badge } from "../ui/badge.js";

export function DocumentState({ document: { file_state, reason, partial } }: { document: Document }): ReactNode {
  const states = {
    PROCESSED: "reading",
    SAVED: reason ? "skipped" : partial ? "partial" : "searchable",
    FAILED: "failed",
    DELETED: "deleted",
  };
  return <Badge state={states[file_state]} />;
}
