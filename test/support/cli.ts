import { spawn } from "node:child_process";
import { once } from "node:events";
import { resolve } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { onTestFinished } from "vitest";

export const MAIN = resolve("dist/cli/main.js");

export const SLOW_STORE = { nodeFlags: ["--import", resolve("test/support/slow-store.js")] };

export function start(args, env = {}, { nodeFlags = [], main = MAIN, ...options } = {}) {
  const child = spawn(process.execPath, [...nodeFlags, main, ...args], {
    env: { PATH: process.env.PATH, ...env },
    ...options,
  });
  onTestFinished(() => void child.kill("SIGKILL"));
  const done = Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]).then(
    ([stdout, stderr, [status, signal]]) => ({ stdout, stderr, status, signal }),
  );
  return { child, done };
}

export function harvester(args, env, options) {
  return start(args, env, options).done;
}

export async function until(condition, what = "a condition") {
  for (
    let [start, waited] = [Date.now(), 0];
    waited < Number(process.env.UNTIL ?? 120_000);
    waited = Date.now() - start
  ) {
    const result = await condition();
    if (result) return result;
    // Asking takes the cores from what is waited for.
    await sleep(Math.min(200, 10 + waited / 20));
  }
  throw new Error(`Gave up waiting for ${what}`);
}
