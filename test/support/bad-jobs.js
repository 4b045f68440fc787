// Loaded with --import. A call of an API then does harm to the calling process, as its path says.
import { Buffer } from "node:buffer";
import { subscribe } from "node:diagnostics_channel";
import process from "node:process";

const kept = [];
const HARM = {
  "/hog"() {
    for (let i = 0; i < 100; i++) kept.push(Buffer.alloc(10e6, 1));
    HARM["/loop"]();
  },
  "/loop"() {
    process.stderr.write("looping\n");
    for (;;);
  },
  "/crash": () => process.kill(process.pid, "SIGKILL"),
  // As a container's memory limit would.
  "/worker"() {
    process.kill(process.ppid, "SIGKILL");
    HARM["/crash"]();
  },
};

subscribe("http.client.request.start", ({ request }) => HARM[request.path]?.());
