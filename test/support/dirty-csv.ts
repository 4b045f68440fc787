import fc from "fast-check";

const two = (max) => fc.nat(max).map((n) => String(n).padStart(2, "0"));
const joined = (...parts) =>
  fc
    .tuple(...parts.map((part) => (typeof part === "string" ? fc.constant(part) : part)))
    .map((texts) => texts.join(""));
const maybe = (part) => fc.option(part, { nil: "", freq: 2 });
const digits = (min, max) => fc.stringMatching(new RegExp(`^\\d{${min},${max}}$`));
const small = (max) => fc.integer({ min: 1, max }).map(String);
const minutes = joined(":", two(59), maybe(joined(":", two(59), maybe(joined(".", digits(1, 17))))));
const time = fc.oneof(
  joined(fc.oneof(two(23), small(23)), minutes),
  joined(fc.oneof(small(12), fc.constant("09")), minutes, fc.constantFrom(" AM", " PM", "pm")),
);
const clock = joined(
  fc.constantFrom("T", " "),
  time,
  fc.constantFrom("", "", "", "Z", "z", "+05:30", "-0800", "+00", " -03", " UTC", "gmt"),
);
const year = fc.constantFrom("2026", "2026", "1899", "9999", "7601");

export const KINDS = {
  integer: fc.integer().map(String),
  point: joined(fc.integer({ min: -2000, max: 2000 }).map(String), maybe(joined(".", digits(1, 4)))),
  comma: joined(small(999), maybe(joined(".", digits(3, 3))), maybe(joined(",", digits(1, 3)))),
  grouped: joined(
    small(999),
    maybe(joined(",", digits(3, 3))),
    maybe(joined(",", digits(3, 3))),
    maybe(joined(".", digits(2, 3))),
  ),
  boolean: fc.constantFrom("true", "FALSE", "True", "false"),
  iso: joined("2024-0", small(9), "-", fc.constantFrom("01", "15", "28", "29"), maybe(clock)),
  dayFirst: joined(small(28), "/", small(12), "/2026", maybe(clock)),
  monthFirst: joined(small(12), "/", small(28), "/2026"),
  dotted: joined(small(28), ".0", small(9), ".2026"),
  dashed: joined(small(28), "-", small(12), "-", year),
  yearFirst: joined(year, "/", small(12), "/", small(28), maybe(clock)),
  named: joined(small(28), fc.constantFrom("-Jan-", " FEB ", "/dec/", "-Sept-"), year, maybe(clock)),
  shortYear: joined(
    fc.oneof(small(28), two(28)),
    fc.constantFrom("/6/", "-Jun-", ".06.", "-12-"),
    two(99),
    maybe(joined(" ", time)),
  ),
  labels: fc.constantFrom("north", "Köln", "x", "12 Main St", "name b", "y z", "w"),
  time,
  year,
  exponent: joined(
    small(20),
    maybe(joined(".", digits(2, 3))),
    maybe(joined(fc.constantFrom("e-", "E+"), digits(1, 2))),
  ),
  bare: joined(fc.constantFrom("", "-", "0", "1"), ".", digits(1, 4), fc.constantFrom("", "", "e-3")),
  nulls: fc.constantFrom("1.5", "2", "NA", "n/a", "NaN", "null", "#N/A"),
  words: fc.constantFrom(
    ..."name a|Name B|north|Nancy|na |true story|May 5 2026|Mon|007|Köln|Århus\u00a0|東京|ソウル| x|# y".split("|"),
  ),
  text: fc.string({ unit: fc.constantFrom(..."aZ19 é€😀,;\t\"'\\#\n\r\x01\x7f\u00a0-"), maxLength: 12 }),
};
const ODD = fc.constantFrom(
  ..."|NA|-| 5|007|+1|1e5|1.|.5|(3)|1 234|x|name a|2026-02-30|1/1/26|24:00|tru|1234567890123456|-0|0,123|1.2.3| |Total|2024|12E345|2-|1.200.300|-1.200.300|2024.1.5|6.1.7601|1e-|#NA|nan5|0:30 AM|13:00 PM|5-Mon-2026|5-Jan-26|2026/13/1|2026-01-01 10:00+24|2026-01-01 10:00+01:|2026-01-01 10:00+0160|\t5".split(
    "|",
  ),
);
const DAMAGE = fc.constantFrom(
  "blank",
  "empty",
  "header",
  "short",
  "long",
  "surplus",
  "open",
  "padded",
  "second",
  "title",
  "comment",
  "joined",
);

/** CSV of any dialect with a few faults, and the options to read it with. */
export const files = fc
  .array(fc.constantFrom(...Object.keys(KINDS)), { minLength: 1, maxLength: 4 })
  .chain((kinds) =>
    fc.record({
      rows: fc.array(
        fc.tuple(
          ...kinds.map((kind) =>
            fc.oneof(
              { arbitrary: KINDS[kind], weight: 150 },
              { arbitrary: ODD, weight: 1 },
              { arbitrary: fc.constant(""), weight: 8 },
            ),
          ),
        ),
        { minLength: 40, maxLength: 120 },
      ),
      damage: fc.array(fc.tuple(fc.nat(120), DAMAGE), { maxLength: 3 }),
      delimiter: fc.constantFrom(",", ";", "\t"),
      lineEnd: fc.constantFrom("\n", "\r\n", "\r", "\r\r\n"),
      quoteAll: fc.boolean(),
      trailing: fc.constantFrom("", "", "", "all", "header", "rows", "some"),
      /** How many cells the rows leave off, in turn. */
      cuts: fc.constantFrom([0], [0], [0, 0, 1], [1, 1, 0, 2]),
      padding: fc.constantFrom(["", ""], ["", ""], ["", ""], [" ", ""], ["  ", " "], ["", " \t"]),
      padsHeader: fc.boolean(),
      title: fc.constantFrom("", "", "", "north", "2026"),
      options: fc.constantFrom(
        {},
        {},
        {},
        { fields: ["name c", "name a"] },
        { fields: ["name b"] },
        { csv: { skip_footer: 2 } },
        { csv: { escape: "backslash" } },
        { contract: { properties: { "name a": { type: ["number", "string"] } } } },
        { csv: { trim: true } },
        { csv: { null_values: ["-", "15"], comment: "#" } },
        { csv: { decimal: ",", date_order: "mdy", escape: "backslash" } },
        { csv: { thousands: "", quote: "'" } },
        { columns: { "name a": { type: "number" }, "name b": { type: "date" } } },
        { columns: { "name a": { type: "integer", strict: true }, "name b": { type: "string" } } },
        { inferred: { columns: [{ name: "name b", type: "number" }, { name: "name a" }] } },
      ),
    }),
  )
  .map(({ rows, damage, delimiter, lineEnd, quoteAll, trailing, cuts, padding, padsHeader, title, options }) => {
    const mark = options.csv?.quote ?? '"';
    const escaped = (text) =>
      options.csv?.escape && text.length % 4 ? text.replace(/["\\]/g, "\\$&") : text.replaceAll(mark, mark + mark);
    const quoted = (text) =>
      quoteAll || /["'\r\n]/.test(text) || text.includes(delimiter) ? mark + escaped(text) + mark : text;
    const lines = [rows[0].map((_, i) => `name ${"abcd"[i]}`), ...rows].map((cells, index) => {
      const [before, after] = index > 0 || padsHeader ? padding : ["", ""];
      const kept = cells.slice(0, Math.max(1, cells.length - (index > 0 ? cuts[index % cuts.length] : 0)));
      const separators = { all: 1, header: index === 0, rows: index > 0, some: [0, 0, 1, 0, 3][index % 5] }[trailing];
      return kept.map((cell) => before + quoted(cell) + after).join(delimiter) + delimiter.repeat(separators);
    });
    for (const [place, kind] of damage) {
      const at = 1 + (place % rows.length);
      const line = lines[at];
      lines[at] = {
        blank: "",
        empty: delimiter,
        header: lines[0],
        short: line.split(delimiter)[0],
        long: `${line}${delimiter}x`,
        surplus: line + delimiter,
        open: `"${line}`,
        padded: ` ${line} `,
        second: `${lineEnd}p${delimiter}q`,
        title,
        comment: `# ${line}`,
        joined: `"${line}${lineEnd}${line}"`,
      }[kind];
    }
    if (title) lines.unshift(title);
    return { content: lines.join(lineEnd) + lineEnd, options };
  });
