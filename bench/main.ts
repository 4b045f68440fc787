// `npm run bench`: files, a table and an API, each beside other tools. docs/performance.md has the options.
import { printMachine } from "./measure.js";

printMachine();
await import("./conversion.js");
