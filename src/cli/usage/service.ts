import { command } from "./program.js";

export function addServiceCommands(): void {
  command(
    "serve",
    "run as a service: REST, live events, the job queue and schedules, with a worker inside",
    ["serve"],
    async () => (await import("../commands/serve.js")).serve,
  );

  command(
    "worker",
    "add a worker to the servers that share this store",
    ["worker", "worker --actions ocr,speech"],
    async () => (await import("../commands/serve.js")).worker,
  ).option("--actions <types>", "take only these actions of workflows, and no jobs");

  command(
    "token",
    "print the bearer token that `serve` accepts",
    ["token"],
    async () => (await import("../commands/serve.js")).token,
  );

  command(
    "doctor",
    "check each configured server",
    ["doctor"],
    async () => (await import("../commands/inspect.js")).doctor,
  );
}
