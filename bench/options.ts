import { parseArgs } from "node:util";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    rows: { type: "string", default: "1000,100000,3000000" },
    peers: { type: "string" },
    repeats: { type: "string", default: "3" },
    seed: { type: "string", default: "20260613" },
    inputs: { type: "string" },
    "url-size": { type: "string", default: "2GB" },
    "spark-rows": { type: "string", default: "20000000" },
    messages: { type: "string", default: "1000000" },
    cpu: { type: "boolean" },
  },
});

/** The options of `npm run bench`. */
export const OPTIONS = {
  sizes: values.rows.split(",").map(Number),
  /** Default: all that can do the job. */
  peers: values.peers?.split(","),
  repeats: Number(values.repeats),
  seed: Number(values.seed),
  /** A folder that keeps the generated files for the next time. */
  inputs: values.inputs,
  /** The size of the larger file at a URL. */
  urlSize: values["url-size"],
  /** The rows of the file that `spark` converts. */
  sparkRows: Number(values["spark-rows"]),
  /** The messages of `day-partitions`, in whole thousands. */
  messages: 1000 * Math.ceil(Number(values.messages) / 1000),
  /** Whether ratios are of CPU time, which is steadier than wall time on a busy machine. */
  cpu: values.cpu ?? false,
};

export function isNamed(name: string): boolean {
  return positionals.includes(name);
}

/** With no names given, all are chosen. */
export function isChosen(name: string): boolean {
  return positionals.length === 0 || isNamed(name);
}
