// `npm run bench`: files, a table and an API, each beside other tools. docs/performance.md has the options.
import { printMachine } from "./measure.js";
import { isChosen, isNamed } from "./options.js";

printMachine();
await import("./conversion.js");
if (isChosen("excel")) await import("./excel.js");
if (isChosen("table")) await import("./database.js");
if (isChosen("api")) await import("./api.js");
if (isChosen("fan-out")) await import("./fan-out.js");
if (isChosen("day-partitions")) await import("./day-partitions.js");
if (isNamed("polls")) await import("./polls.js");
if (isNamed("spark")) await import("./spark.js");
if (isChosen("url")) await import("./url.js");
if (isChosen("ways-in")) await import("./ways-in.js");
