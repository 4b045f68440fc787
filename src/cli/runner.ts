import { readServiceSettings } from "../schema/settings/service-settings.js";
import { hostTasks } from "../server/runners/task-host.js";
import { openLog } from "./process.js";

// The program of a runner: a child process in which `serve` and `worker` run jobs and samples.

// A terminal or a service manager may signal the whole group. The parent decides when its runners stop.
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => undefined);
// The parent has died. An ordinary exit would wait for busy threads.
process.on("disconnect", () => process.kill(process.pid, "SIGKILL"));

// The parent names itself: if it has died already, `process.ppid` is that of another process.
const parent = Number(process.argv[2]);
await hostTasks(readServiceSettings(process.env), await openLog(), parent);
process.exit();
