import { EACH, formatPath, type PathStep, withIndexes } from "../../lib/path.js";
import { type Abridged, Abridgement, MIN_ELEMENTS, MIN_KEYS } from "../abridgement.js";
import { localName } from "./shapes.js";

/** A text and the markup after it. A DOCTYPE ends at its `[`, and its declarations are markup of their own. */
const TOKEN =
  /([^<]*)(?:<!--[^]*?-->|<!\[CDATA\[[^]*?\]\]>|<\?[^]*?\?>|<![A-Z][^>["']*(?:(?:"[^"]*"|'[^']*')[^>["']*)*[>[]|<(\/?)([^ \t\r\n/>!?]+)(?=[ \t\r\n/>])[^>"']*(?:(?:"[^"]*"|'[^']*')[^>"']*)*>)/y;
const CUT_TEXT = "...";

/** An open element that is kept. */
interface Element {
  name: string;
  /** The local names from the root on. */
  path: string[];
  /** Where it starts in the output. */
  start: number;
  /** What has been kept and omitted of its children, by their name. */
  children: Map<string, { path: string[]; count: number; bytes: number; omitted: number }>;
}

/**
 * Copies a large document without the tails of its long runs of like-named elements, and without its long texts. A
 * run that a `wanted` path searches with `[]` or an index is kept whole. The document must have passed `surveyXml`.
 */
export async function abridgeXml(
  chunks: AsyncIterable<Buffer> | Iterable<Buffer>,
  wanted: PathStep[][],
): Promise<Abridged> {
  const abridger = new XmlAbridger(wanted);
  // Latin-1 gives one character for each byte, so a chunk may end anywhere.
  for await (const chunk of chunks) abridger.take(chunk.toString("latin1"));
  return abridger.out.result();
}

class XmlAbridger {
  readonly out = new Abridgement();
  private readonly searched: Set<string>;
  private readonly wantedNames: Set<PathStep>;
  private readonly open: Element[] = [{ name: "", path: [], start: 0, children: new Map() }];
  /** How many omitted elements are open. */
  private omittedDepth = 0;
  private unread = "";

  constructor(paths: PathStep[][]) {
    const wanted = paths.map((path) => withIndexes(path).map((step) => (typeof step === "number" ? EACH : step)));
    const lists = wanted.filter((path) => path.includes(EACH)).map((path) => path.slice(0, path.indexOf(EACH)));
    this.searched = new Set(lists.map(formatPath));
    this.wantedNames = new Set(wanted.flat());
  }

  take(chunk: string): void {
    const xml = this.unread + chunk;
    let at = 0;
    TOKEN.lastIndex = 0;
    for (let token; (token = TOKEN.exec(xml)); at = TOKEN.lastIndex) {
      const [whole, text, slash, name] = token;
      const isOmitted = this.omittedDepth > 0;
      if (name === undefined) {
        if (!isOmitted) this.writeOther(text!, whole.slice(text!.length));
      } else if (slash) {
        if (isOmitted) this.omittedDepth--;
        else this.close(text!, whole.slice(text!.length));
      } else if (!isOmitted && this.keeps(name)) {
        this.start(name, text!, whole.slice(text!.length));
      } else if (!whole.endsWith("/>")) {
        this.omittedDepth++;
      }
    }
    this.unread = xml.slice(at);
  }

  /** Decides on the next child of the open element, and counts it. */
  private keeps(name: string): boolean {
    const parent = this.open.at(-1)!;
    let run = parent.children.get(name);
    if (!run) {
      const ownName = localName(Buffer.from(name, "latin1").toString());
      const isFull = parent.children.size >= MIN_KEYS && this.out.length - parent.start >= this.out.allowance;
      if (isFull && !this.wantedNames.has(ownName)) return false;
      run = { path: [...parent.path, ownName], count: 0, bytes: 0, omitted: 0 };
      parent.children.set(name, run);
    }
    const hasRoom = run.count < MIN_ELEMENTS || run.bytes < this.out.allowance;
    const isKept = hasRoom || (this.searched.size > 0 && this.searched.has(formatPath(run.path)));
    if (isKept) run.count++;
    else run.omitted++;
    return isKept;
  }

  private start(name: string, text: string, tag: string): void {
    this.writeText(text);
    const { path } = this.open.at(-1)!.children.get(name)!;
    this.open.push({ name, path, start: this.out.length, children: new Map() });
    this.write(tag);
    if (tag.endsWith("/>")) this.close("", "");
  }

  private close(text: string, tag: string): void {
    this.writeText(text);
    this.write(tag);
    const { name, start, children } = this.open.pop()!;
    this.open.at(-1)!.children.get(name)!.bytes += this.out.length - start;
    for (const { path, omitted } of children.values()) if (omitted > 0) this.out.omit(formatPath(path), omitted);
  }

  /** Comments and processing instructions are left out, since one may stand between any two records. */
  private writeOther(text: string, markup: string): void {
    if (/^<(!--|\?)/.test(markup)) {
      if (text.trim() !== "") this.writeText(text);
      return;
    }
    this.writeText(text);
    this.writeText(markup);
  }

  private writeText(text: string): void {
    this.write(text.length > this.out.allowance ? CUT_TEXT : text);
  }

  private write(text: string): void {
    if (text !== "") this.out.write(Buffer.from(text, "latin1"));
  }
}
