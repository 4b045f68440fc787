import { command, wholeNumber } from "./program.js";

export function addAuditCommand(): void {
  command(
    "audit [pipeline]",
    "list who did what to documents, the latest first",
    ["audit archive --action download --since 2027-01-01", "audit archive --name report.pdf --json"],
    async () => (await import("../commands/audit.js")).list,
  )
    .option("--actor <name>", "a token's subject or name, or a user of the operating system")
    .option("--action <action>", "such as upload, download or delete")
    .option("--document <id>", "only this document's")
    .option("--name <name>", "only those of the file with this true name")
    .option("--since <date>", "from this day or time on")
    .option("--until <date>", "up to the end of this day, or before this time")
    .option("--limit <n>", "how many entries; 0 for all", wholeNumber, 100)
    .option("--after <place>", "go on from the page before")
    .option("--json", "print JSON Lines");
}
