import { join } from "node:path";
import { messageOf } from "../../src/lib/problem.js";
import { CACHE } from "./install.js";
import { SERVERS } from "./servers.js";
import { Services } from "./services.js";

const known = Object.keys(SERVERS);
const [action = "", ...named] = process.argv.slice(2);
const names = named.length > 0 ? named : known.filter((name) => action !== "up" || !SERVERS[name]!.heavy);
const services = new Services(join(CACHE, "dev"));

if (!["up", "down", "env"].includes(action) || names.some((name) => !known.includes(name))) {
  console.error(`Usage: npm run services -- up|down [name...] | env\nNames: ${known.join(", ")}`);
  process.exitCode = 2;
} else if (action === "env") {
  for (const [key, value] of Object.entries(services.settings())) console.log(`${key}=${value}`);
} else {
  for (const name of names) {
    try {
      await (action === "up" ? services.up(name) : services.down(name));
      console.error(`${name} is ${action}`);
    } catch (error) {
      console.error(`${name}: ${messageOf(error)}`);
      process.exitCode = 1;
    }
  }
  if (action === "up") console.error("To use them: export $(npm run -s services -- env)");
}
