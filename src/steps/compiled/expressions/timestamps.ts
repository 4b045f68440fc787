const UP_TO_MINUTES = /^\d{4}-\d\d-\d\dT\d\d:\d\d(?=$|[-+Z])/;

/** ISO 8601 lets a time end at its minutes, as in `2026-03-01T00:00Z`. JSONata's `$toMillis` demands seconds. */
export function withSeconds(timestamp: string): string {
  return timestamp[16] === ":" ? timestamp : timestamp.replace(UP_TO_MINUTES, "$&:00");
}
