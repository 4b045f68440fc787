import { closeSync, openSync, writeSync } from "node:fs";

/** Gives the same bytes on every machine. */
class Random {
  constructor(private state: number) {}

  below(limit: number): number {
    this.state = (Math.imul(this.state, 1_664_525) + 1_013_904_223) >>> 0;
    return Math.floor((this.state / 2 ** 32) * limit);
  }

  pick(choices: readonly string[]): string {
    return choices[this.below(choices.length)]!;
  }

  decimal(whole: number, digits: number): string {
    return `${this.below(whole)}.${pad(this.below(10 ** digits), digits)}`;
  }
}

export interface TextWorkload {
  head: string;
  row(random: Random, index: number): string;
  tail?: string;
  encoding?: BufferEncoding;
}

const pad = (number: number, width = 2): string => String(number).padStart(width, "0");
const SITES = ["North Depot", "Harbour Mill", "Quay Stores", "East Yard", "Lindau Works", "Airport Hangar 2"];
const TOWNS = ["Köln", "München", "Zürich", "Besançon", "Kraków", "Graz", "Málaga", "Århus"];
const WORDS =
  "meter valve reading north supply delayed replaced checked pressure normal customer called again after the storm".split(
    " ",
  );
const day = (r: Random): string => `2026-${pad(1 + r.below(12))}-${pad(1 + r.below(28))}`;
const time = (r: Random): string => `${pad(r.below(24))}:${pad(r.below(60))}:${pad(r.below(60))}`;
const words = (r: Random, count: number): string => Array.from({ length: count }, () => r.pick(WORDS)).join(" ");
const grouped = (number: number): string => String(number).replace(/\B(?=(\d{3})+$)/g, ".");

const NARROW = [
  "id",
  "meter",
  "site",
  "day",
  "ts",
  "kwh",
  "voltage",
  "price",
  "estimated",
  "tariff",
  "quality",
  "note",
];
const TEXT_COLUMNS = new Set(["meter", "site", "day", "ts", "tariff", "note"]);

function narrowCells(r: Random, index: number): string[] {
  const date = day(r);
  return [
    String(index + 1),
    `M-${pad(r.below(100_000), 5)}`,
    r.pick(SITES),
    date,
    `${date}T${time(r)}`,
    r.decimal(500, 2),
    String(220 + r.below(20)),
    r.decimal(2, 4),
    r.below(10) === 0 ? "true" : "false",
    r.pick(["day", "night", "flat"]),
    r.below(20) === 0 ? "" : String(r.below(101)),
    words(r, 1 + r.below(3)),
  ];
}

function narrowMembers(r: Random, index: number): string[] {
  return narrowCells(r, index).map(
    (cell, i) => `"${NARROW[i]}":${TEXT_COLUMNS.has(NARROW[i]!) ? `"${cell}"` : cell || "null"}`,
  );
}

export const WORKLOADS = {
  narrow: { head: `${NARROW.join(",")}\n`, row: (r, index) => `${narrowCells(r, index).join(",")}\n` },
  wide: {
    head: `${Array.from({ length: 100 }, (_, column) => `m${column}`).join(",")}\n`,
    row: (r) =>
      `${Array.from({ length: 100 }, (_, column) => (column % 2 ? r.decimal(1000, 4) : r.below(2_000_000) - 500_000)).join(",")}\n`,
  },
  quoted: {
    head: '"id","title","address","body"\r\n',
    row(r, index) {
      const body = `${words(r, 8)}, ""${words(r, 2)}""${r.below(3) === 0 ? "\r\n" : " "}${words(r, 4 + r.below(16))}.`;
      return `"${index + 1}","${words(r, 3)}","${r.pick(SITES)}, ${r.below(200)}, ${r.pick(TOWNS)}","${body}"\r\n`;
    },
  },
  european: {
    head: "nr;datum;ort;kunde;menge;preis;betrag;zähler\r\n",
    row(r, index) {
      const date = day(r).split("-").reverse().join(".");
      const amounts = [r.decimal(900, 1), r.decimal(90, 2), r.decimal(90_000, 2)].map((amount) =>
        amount.replace(".", ","),
      );
      return `${[index + 1, date, r.pick(TOWNS), r.pick(SITES), ...amounts, `Z${grouped(r.below(9_000_000))}`].join(";")}\r\n`;
    },
  },
  /** A row with no note leaves off its last cell. */
  ragged: {
    head: `${NARROW.join(",")}\n`,
    row: (r, index) =>
      `${narrowCells(r, index)
        .slice(0, r.below(5) < 3 ? -1 : undefined)
        .join(",")}\n`,
  },
  western: {
    head: `${NARROW.join(",")}\r\n`,
    row: (r, index) => `${narrowCells(r, index).with(2, r.pick(TOWNS)).join(",")}\r\n`,
    encoding: "latin1",
  },
  jsonl: { head: "", row: (r, index) => `{${narrowMembers(r, index).join(",")}}\n` },
  document: {
    head: '{"meta":{"source":"meters"},"data":[',
    row: (r, index) => `${index > 0 ? "," : ""}{${narrowMembers(r, index).join(",")}}`,
    tail: "]}",
  },
  nested: {
    head: "",
    row(r, index) {
      const [id, meter, site, day, ts, kwh, voltage, price, estimated, tariff, , note] = narrowMembers(r, index);
      const tags = `"tags":["${r.pick(WORDS)}","${r.pick(WORDS)}"]`;
      return `{${id},"device":{${meter},${site},${tariff}},${day},${ts},"reading":{${kwh},${voltage},${estimated}},${price},${tags},${note}}\n`;
    },
  },
  /** Each row has ten points. */
  series: {
    head: "",
    row(r, index) {
      const [id, meter, site, day] = narrowMembers(r, index);
      const points = Array.from({ length: 10 }, (_, i) => `{"position":${i + 1},"kwh":${r.decimal(500, 2)}}`);
      return `{${id},${meter},${site},${day},"points":[${points.join(",")}]}\n`;
    },
  },
  xml: {
    head: '<?xml version="1.0" encoding="UTF-8"?>\n<readings>\n',
    row(r, index) {
      const [id, ...cells] = narrowCells(r, index);
      return `  <reading id="${id}">${cells.map((cell, i) => `<${NARROW[i + 1]}>${cell}</${NARROW[i + 1]}>`).join("")}</reading>\n`;
    },
    tail: "</readings>\n",
  },
} satisfies Record<string, TextWorkload>;

export type WorkloadName = keyof typeof WORKLOADS;

export function generate(workload: TextWorkload, path: string, rows: number, seed: number): void {
  const random = new Random(seed);
  const file = openSync(path, "w");
  const write = (text: string): number => writeSync(file, Buffer.from(text, workload.encoding));
  write(workload.head);
  for (let index = 0; index < rows;) {
    let text = "";
    while (text.length < 1 << 16 && index < rows) text += workload.row(random, index++);
    write(text);
  }
  write(workload.tail ?? "");
  closeSync(file);
}
