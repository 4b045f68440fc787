import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { readMessages } from "../../src/formats/messages/read-messages.js";
import { writeSlice } from "../../src/formats/messages/slices.js";
import { XmlParser } from "../../src/formats/xml/parser.js";
import { readXml } from "../../src/formats/xml/read-xml.js";
import { OutputBuffer } from "../../src/workers/output-buffer.js";
import { check } from "../support/fuzz.js";
import { collect, read, textInChunks } from "../support/read.js";

const XSI = "http://www.w3.org/2001/XMLSchema-instance";

const outcome = (reading) =>
  reading.then(
    ({ lines, rejects, notices, inferred }) => ({ lines, rejects, notices, inferred }),
    ({ code, message }) => ({ code, message }),
  );
const oneOf = (list) => fc.constantFrom(...list.split("|"));
const mostly = (usual, rare, weight) => fc.oneof({ arbitrary: usual, weight }, { arbitrary: rare, weight: 1 });
const joined = (arbitrary, maxLength) => fc.array(arbitrary, { maxLength }).map((parts) => parts.join(""));

const space = oneOf(` |\n|\r\n|\r|\t|\n${" ".repeat(20)}`);
const gap = mostly(fc.constant(""), space, 6);
const characters = fc.oneof(
  space,
  oneOf("7|word|more than sixteen bytes|é|€|😀|\ufffd|\uff21|\u0085|\u2028|\x7f|\\|>|]|]] |- |/|="),
  oneOf("&amp;|&lt;|&gt;|&quot;|&apos;|&#32;|&#10;|&#xD;|&#9;|&#34;|&#x5c;|&#233;|&#x20AC;|&#x1F600;|&#0000065;"),
);
const text = mostly(
  joined(mostly(characters, oneOf("\"|'"), 8), 3),
  fc.oneof(
    joined(fc.oneof(characters, oneOf('<b>|&|]]|"')), 3).map((inside) => `<![CDATA[${inside}]]>`),
    joined(fc.oneof(characters, oneOf("<r>|</r>|&")), 2).map((inside) => `<!--${inside}-->`),
    mostly(space, fc.constant("<?pi x?>"), 6),
  ),
  4,
);
const attribute = fc.oneof(
  fc
    .tuple(mostly(oneOf("id|k|p:k|größe|名|a-1.b|_|xmlns"), oneOf("a:b:c|xsi:nil:x|:nil|a·|𐀀"), 30), gap, oneOf("\"|'"))
    .chain(([name, around, quote]) =>
      joined(mostly(characters, fc.constant(quote === "'" ? '"' : "'"), 8), 3).map(
        (value) => `${name}${around}=${around}${quote}${value}${quote}`,
      ),
    ),
  fc
    .tuple(oneOf("xsi|xsi|i|n"), mostly(oneOf("true|1|false|0"), oneOf(" TRUE|maybe|&#49;"), 10))
    .map(([prefix, value]) => `${prefix}:nil="${value}"`),
  oneOf(`xmlns:n="${XSI}"|xmlns:i="urn:i"|xmlns:xsi="${XSI}"|xmlns:xsi="urn:x"|xsi:type="t"|n:type="t"`),
);
const attributes = mostly(
  fc.constant([]),
  fc.uniqueArray(attribute, { maxLength: 4, selector: (written) => written.split(/\s*=/)[0] }),
  2,
);
const elementOf = (name, content) =>
  fc.tuple(name, attributes, space, gap, fc.option(content)).map(([name, attributes, before, after, content]) => {
    const start = `<${name}${attributes.map((attribute) => before + attribute).join("")}${after}`;
    return content === null ? `${start}/>` : `${start}>${content}</${name}${after}>`;
  });
const parentOf = (child) => joined(mostly(child, mostly(space, text, 3), 2), 5);
const leaf = elementOf(oneOf("a|ab|r|p:a|é|sixteen-bytes-ab|sixteen-bytes-abc"), joined(text, 2));
const field = mostly(leaf, elementOf(oneOf("a|b"), parentOf(leaf)), 3);
const record = elementOf(mostly(fc.constant("r"), oneOf("p:r|rr"), 8), parentOf(field));

/** Each of these is malformed in most places, or is left to saxes. */
const DAMAGES = [
  "<|>|&|\"|'|/|=| |]]>|--|\0|\x01|\x0b|\ufffe|\uffff|×|1|<a>|</a>|</r>|</>|<a/ >|<a!>|<!|<!-->|<!--a--->|<![CDATA[",
  "&#0;|&#1;|&#;|&#x;|&#X41;|&#1a;|&#xD800;|&#xFFFE;|&#xFFFF;|&#x110000;|&#4294967361;|&amp|&nbsp;|&own;|&big;",
  ' id="1" id="2"| k| k=1| k="<"| 1k="1"| -="1"| ="1"| ×="1"| \u037e="1"| \u3000="1"|k="1"|<?xml ?>|<!DOCTYPE a>',
  "",
].flatMap((list) => list.split("|"));
const DAMAGE = fc.constantFrom(...DAMAGES);
const PROLOGS = [
  "",
  '<?xml version="1.0"?>\r\n',
  '\r\n<?xml version="1.0"?>',
  '<?xml version="1.1"?>',
  `<!DOCTYPE l [<!ENTITY own "x&#33;"><!ENTITY big "&big;">]>`,
];

/** A few records come again and again, so that their shapes are known and the kernel takes them. */
const documents = (damage) =>
  fc
    .record({
      kinds: fc.array(mostly(record, text, 6), { minLength: 1, maxLength: 6 }),
      order: fc.array(fc.nat(5), { minLength: 20, maxLength: 60 }),
      groupSize: fc.constantFrom(0, 0, 1, 3, 15),
      between: gap,
      prolog: fc.constantFrom(...PROLOGS),
      damage,
      options: fc.constantFrom(
        {},
        {},
        { xml: { arrays: ["a"], objects: ["ab"] } },
        { contract: { required: ["a"] } },
        { fields: ["a", "@id"] },
        { columns: { ab: { type: "number" } } },
        { inferred: { elements: [{ name: "l", children: [{ name: "r", array: true, children: [{ name: "a" }] }] }] } },
      ),
    })
    .map(({ kinds, order, groupSize, between, prolog, damage, options }) => {
      const items = order.map((kind, index) => {
        const item = kinds[kind % kinds.length] + between;
        if (groupSize === 0 || index % groupSize !== 0) return item;
        return `</g><g${kind === 0 ? ` xmlns:n="${XSI}"` : ""}><title/>${item}`;
      });
      const body = groupSize === 0 ? items.join("") : `<g>${items.join("")}</g>`;
      const content = [...`<l xmlns:i="${XSI}">${body}</l>\n`];
      for (const [place, removed, added] of damage) {
        // Damage to the first records would be found before the kernel has had a turn.
        const at = content.length - 1 - (place % Math.ceil(0.7 * content.length));
        content.splice(at, removed, added);
      }
      return { content: prolog + content.join(""), options: { ...options, records_path: groupSize ? "l.g.r" : "l.r" } };
    });
const wellFormed = documents(fc.constant([]));
const damaged = documents(
  fc.array(fc.tuple(fc.noBias(fc.nat(100_000)), mostly(fc.nat(1), fc.constant(100_000), 20), DAMAGE), {
    minLength: 1,
    maxLength: 2,
  }),
);

/** With `headBytes`, shapes are inferred from the start alone, as in a large file, and a later change starts it over. */
function readWith({ content, options }, tuning, headBytes) {
  const text = textInChunks(content, [1 << 20]);
  const head = Buffer.from([...content].slice(0, headBytes).join(""));
  if (headBytes) text.head = { bytes: head, complete: false };
  return outcome(collect("xml", { ...options, tuning }, (reading) => readXml(text, reading)));
}

test.each([
  ["well-formed", wellFormed, 120],
  ["damaged", damaged, 300],
])("the kernel and saxes give identical bytes, rejects, notices, shapes and errors for %s XML", (_, files, runs) =>
  check(
    fc.asyncProperty(
      files,
      fc.constantFrom(97, 500, 3000, 20_000),
      fc.constantFrom(undefined, 1000),
      async (file, blockBytes, headBytes) => {
        const reference = await readWith(file, { fastPath: false }, headBytes);
        expect(await readWith(file, { blockBytes }, headBytes)).toEqual(reference);
      },
    ),
    runs,
  ),
);

test("threads, with steps on them, change nothing either", () =>
  check(
    fc.asyncProperty(fc.oneof(wellFormed, damaged), async (file) => {
      const onThreads = await readWith(file, { blockBytes: 700, threads: 2, threadedBytes: 1001 }, 200);
      expect(onThreads).toEqual(await readWith(file, { fastPath: false }, 200));
    }),
    6,
  ));

test.each([
  ["indentation and CRLF", (i) => `\r\n\t<r id="${i}">\r\n\t\t<a>${i}</a>\r\n\t\t<b/>\r\n\t</r>`],
  ["only attributes", (i) => `<r Id="${i}" größe='1 &lt; 2' Body="a&#xA;&quot;b&quot;" />\n`],
  ["prefixes and nested lists", (i) => `<p:r xmlns:p="urn:p"><p:l>${"<p:v u='x'>1</p:v>".repeat(i % 4)}</p:l></p:r>`],
  ["CDATA, comments and other scripts", (i) => `<!-- ${i} --><r><名><![CDATA[<b>"é"</b>]]></名><a>😀，&#233;</a></r>`],
  ["xsi:nil", (i) => `<r><a xsi:nil="${i % 2}"/><b p3:nil="true" xmlns:p3="${XSI}"/></r>`],
  ["mixed content and interleaved names", (i) => `<r><t>H<sub>${i}</sub>O</t><k>1</k><v>2</v><k>3</k></r>`],
  ["other elements between the records", (i) => `<node id="${i}"><tag/></node><r>${i}</r>`],
  ["small groups", (i) => `<g><name>x</name><r>${i}</r></g>`, "l.g.r"],
  ["large groups", (i) => `${i % 4000 ? "" : "<g>"}<r><a>${i}</a></r>${i % 4000 === 3999 ? "</g>" : ""}`, "l.g.r"],
  ["a few rare records", (i) => `<r><a>${i}</a>${i % 500 ? "" : `<?pi?><n${i >> 11}/>`}</r>`],
  [
    "fields that are often missing",
    (i) => `<r>${[2, 3, 5, 7].map((n) => (i % n ? `<f${n}>1</f${n}>` : "")).join("")}</r>`,
  ],
])("the kernel takes nearly all of a file with %s", async (_, item, records_path = "l.r") => {
  const content = `<l>${Array.from({ length: 12_000 }, (_, i) => item(i)).join("")}</l>`;
  const reference = await read("xml", content, { records_path, tuning: { fastPath: false } });
  const write = vi.spyOn(XmlParser.prototype, "write");
  const { lines } = await read("xml", content, { records_path, tuning: { blockBytes: 32_768 } });
  const parsedBytes = write.mock.calls.reduce((sum, [bytes]) => sum + bytes.length, 0);
  write.mockRestore();
  expect(lines).toHaveLength(12_000);
  expect(lines.join("\n")).toBe(reference.lines.join("\n"));
  expect(parsedBytes).toBeLessThan(content.length / 20);
});

/** Kafka's zigzag form of a number. */
function varint(number) {
  const bytes = [];
  let rest = number < 0 ? -2 * number - 1 : 2 * number;
  for (; rest >= 0x80; rest >>= 7) bytes.push(0x80 | (rest & 0x7f));
  return [...bytes, rest];
}

function readTopic(values, options) {
  const messages = values.map((value, offset) => {
    const bytes = Buffer.from(value);
    const body = [0, 0, ...varint(offset), ...varint(-1), ...varint(bytes.length), ...bytes, 0];
    return Buffer.from([...varint(body.length), ...body]);
  });
  const records = Buffer.concat(messages);
  const out = new OutputBuffer();
  writeSlice({ partition: 0, baseOffset: 0, nextOffset: values.length, baseTime: 0, records }, out);
  const read = async (_, into) => void out.contents().copy(into);
  const chunks = { sizes: [out.length], messageBytes: records.length, read };
  return outcome(collect("xml", options, (reading) => readMessages(chunks, reading, true, () => undefined)));
}

const messageStart = mostly(
  oneOf(`||\n|<?xml version="1.0" encoding="UTF-8"?>\r\n|<?xml version='1.0' standalone='yes' ?>`),
  fc.constantFrom(
    ...PROLOGS,
    "\ufeff",
    "<!-- c -->",
    '<?xml version="1.0" encoding="ISO-8859-7"?>',
    '<?xml version="1.0" encoding="unknown"?>',
    `<?xml version="1.0'?>`,
  ),
  4,
);
const topics = fc
  .record({
    kinds: fc.array(elementOf(mostly(fc.constant("l"), oneOf("html|:l"), 10), parentOf(mostly(record, field, 3))), {
      minLength: 1,
      maxLength: 3,
    }),
    messages: fc.array(
      fc.record({
        kind: fc.nat(2),
        start: messageStart,
        end: mostly(gap, oneOf("x|<l/>|<!-- c -->|\0"), 8),
        damage: fc.option(fc.tuple(fc.noBias(fc.nat(100_000)), DAMAGE), { freq: 2 }),
        encoding: mostly(fc.constant("utf8"), fc.constant("latin1"), 20),
      }),
      { minLength: 10, maxLength: 20 },
    ),
  })
  .map(({ kinds, messages }) =>
    messages.map(({ kind, start, end, damage, encoding }) => {
      const content = [...kinds[kind % kinds.length]];
      if (damage) content.splice(damage[0] % content.length, 0, damage[1]);
      return Buffer.from(start + content.join("") + end, encoding);
    }),
  );

test("the kernel and saxes give the same for messages", () =>
  check(
    fc.asyncProperty(
      topics,
      fc.constantFrom(undefined, "l", "l.r"),
      fc.constantFrom(undefined, { arrays: ["a", "l.r"], objects: ["ab"] }),
      async (values, records_path, xml) => {
        const reference = await readTopic(values, { records_path, xml, tuning: { fastPath: false } });
        expect(reference.code).toBeUndefined();
        expect(await readTopic(values, { records_path, xml })).toEqual(reference);
      },
    ),
    100,
  ));

test.each([undefined, "m", "m.v"])("saxes reads only the first of many like messages, at the path %s", async (path) => {
  const values = Array.from({ length: 500 }, (_, i) => `<?xml version="1.0"?>\n<m id="${i}"><v>é</v></m>\n`);
  const write = vi.spyOn(XmlParser.prototype, "write");
  const { lines } = await readTopic(values, { records_path: path });
  const parsed = write.mock.calls.map(([bytes]) => bytes.length);
  write.mockRestore();
  expect(lines).toHaveLength(500);
  expect(parsed).toEqual([Buffer.byteLength(values[0])]);
});

test("each damage, at each place in a document, gives what saxes gives", async () => {
  const whole = `<l><a k="1" id='2'>x&lt;</a><a k=""><![CDATA[]]></a><!--c--><b xsi:nil="1"/></l >`;
  const places = Array.from({ length: whole.length + 1 }, (_, at) => at);
  const variants = DAMAGES.flatMap((added) =>
    places.flatMap((at) => [0, 1].map((removed) => whole.slice(0, at) + added + whole.slice(at + removed))),
  );
  const values = [whole, ...variants];
  const reference = await readTopic(values, { tuning: { fastPath: false } });
  expect(reference.lines.length).toBeGreaterThan(500);
  expect(reference.rejects.length).toBeGreaterThan(5000);
  expect(await readTopic(values, {})).toEqual(reference);
});
