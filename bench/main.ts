// `npm run bench`: files, a table and an API, each beside other tools. docs/performance.md has the options.
import { printMachine } from "./measure.js";
import { isChosen } from "./options.js";

printMachine();
await import("./conversion.js");
if (isChosen("table")) await import("./database.js");
if (isChosen("ways-in")) await import("./ways-in.js");
