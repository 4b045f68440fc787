import { LIMITS } from "../../lib/limits.js";
import { EACH, formatPath, type PathStep, withIndexes } from "../../lib/path.js";
import { type Abridged, Abridgement, MIN_ELEMENTS, MIN_KEYS } from "../abridgement.js";
import { CLOSE_BRACE, CLOSE_BRACKET, COLON, COMMA, OPEN_BRACE, OPEN_BRACKET, QUOTE } from "../ascii.js";
import { JsonDocument } from "./lookup.js";
import { INCOMPLETE, JsonScanner, skipSpace } from "./scanner.js";
import { textOf } from "./tree.js";

const END = -1;
const CUT_TEXT = '"..."';

/** A path in which an element of a list has its number. */
type Route = (PathStep | number)[];

class NotJson extends Error {}

/**
 * Copies a large JSON value without the tails of its long lists and objects, and without its long strings. The values
 * at the `wanted` paths stay, wherever they stand, and with `keepsWhole` they are not abridged either. Undefined unless the text is one JSON value.
 */
export async function abridgeJson(
  chunks: AsyncIterable<Buffer> | Iterable<Buffer>,
  wanted: PathStep[][] = [],
  { keepsWhole = false } = {},
): Promise<Abridged | undefined> {
  try {
    return await new JsonAbridger(chunks, wanted, keepsWhole).document();
  } catch (error) {
    if (error instanceof NotJson) return undefined;
    throw error;
  }
}

/** A key such as `results[0]` may be a member's name, or name an element. */
function routesOf(path: PathStep[]): Route[] {
  const indexed = withIndexes(path);
  return indexed.some((step) => typeof step === "number") ? [path, indexed] : [path];
}

function isSameStep(step: Route[number], wanted: Route[number] | undefined): boolean {
  return step === wanted || (wanted === EACH && typeof step === "number");
}

class JsonAbridger {
  private readonly out = new Abridgement();
  private readonly scanner = new JsonScanner();
  private readonly source: AsyncGenerator<Buffer>;
  /** The wanted paths that no value has had so far. `[]` stands for the first element that has the rest of a path. */
  private readonly missing: Set<Route>;
  private bytes = Buffer.alloc(0);
  private at = 0;
  private isLast = false;

  constructor(
    chunks: AsyncIterable<Buffer> | Iterable<Buffer>,
    wanted: PathStep[][],
    private readonly keepsWhole: boolean,
  ) {
    this.source = (async function* () {
      yield* chunks;
    })();
    this.missing = new Set(wanted.flatMap(routesOf));
  }

  async document(): Promise<Abridged> {
    await this.value([], true);
    if ((await this.peek()) !== END) throw new NotJson();
    return this.out.result();
  }

  /** Checks and passes the value ahead. It is written if `isKept`. */
  private async value(path: Route, isKept: boolean): Promise<void> {
    const { out } = this;
    const first = await this.peek();
    const isContainer = first === OPEN_BRACE || first === OPEN_BRACKET;
    const found = this.missingUnder(path).filter(({ length }) => length === path.length);
    for (const wanted of found) this.missing.delete(wanted);
    const isWanted = found.length > 0;
    const mayEnter = isContainer && !(isWanted && this.keepsWhole);
    const whole = await this.take(mayEnter ? out.allowance : LIMITS.recordBytes);
    if (whole) {
      this.find(path, whole);
      if (isKept) out.write(whole.length > out.allowance && !isWanted ? CUT_TEXT : whole);
      return;
    }
    if (!mayEnter) throw Abridgement.tooLarge();
    if (path.length >= LIMITS.nesting) throw new NotJson();
    await (first === OPEN_BRACE ? this.object(path, isKept) : this.list(path, isKept));
  }

  private async object(path: Route, isKept: boolean): Promise<void> {
    const { out } = this;
    const start = out.length;
    if (isKept) out.write("{");
    for (let count = 0; await this.nextMember(count, CLOSE_BRACE); count++) {
      const key = await this.key();
      const below = [...path, textOf(key)];
      const hasRoom = count < MIN_KEYS || out.length - start < out.allowance;
      const keeps = isKept && (hasRoom || this.missingUnder(below).length > 0);
      if (keeps) out.write(count > 0 ? `,${key}:` : `${key}:`);
      await this.value(below, keeps);
    }
    if (isKept) out.write("}");
  }

  private async list(path: Route, isKept: boolean): Promise<void> {
    const { out } = this;
    // The elements up to one that is wanted by its number all stay, or else that number would name another.
    const numbers = this.missingUnder(path).map((wanted) => wanted[path.length]);
    const minElements = Math.max(MIN_ELEMENTS, ...numbers.map((step) => (typeof step === "number" ? step + 1 : 0)));
    const start = out.length;
    let omitted = 0;
    if (isKept) out.write("[");
    for (let count = 0; await this.nextMember(count, CLOSE_BRACKET); count++) {
      const below: Route = [...path, count < minElements ? count : EACH];
      const hasRoom = isKept && (count < minElements || out.length - start < out.allowance);
      const isSearched = this.missingUnder(below).length > 0;
      if (!hasRoom) omitted += this.skipElements(below);
      const { length } = out;
      const missing = this.missing.size;
      if (hasRoom || isSearched) out.write(count > 0 ? "," : "");
      await this.value(below, hasRoom || isSearched);
      if (hasRoom || this.missing.size < missing) continue;
      out.cutTo(length);
      omitted++;
    }
    if (!isKept) return;
    out.write("]");
    out.omit(formatPath(path.map((step) => (typeof step === "number" ? `[${step}]` : step))), omitted);
  }

  /** Passes the elements that are at hand, each with its comma, up to one that has a wanted path. Counts them. */
  private skipElements(path: Route): number {
    const { bytes, scanner } = this;
    const rests = this.missingUnder(path).map((wanted) => wanted.slice(path.length));
    for (let count = 0; ; count++) {
      const end = scanner.scan(bytes, this.at, bytes.length);
      const next = end < 0 ? bytes.length : skipSpace(bytes, end);
      if (bytes[next] !== COMMA) return count;
      if (rests.some((rest) => JsonDocument.of(bytes.subarray(this.at, end))!.has(rest))) return count;
      this.at = next + 1;
    }
  }

  private missingUnder(path: Route): Route[] {
    return [...this.missing].filter((wanted) => path.every((step, depth) => isSameStep(step, wanted[depth])));
  }

  /** Notes the wanted paths that lead into a value. */
  private find(path: Route, value: Buffer): void {
    for (const wanted of this.missingUnder(path)) {
      if (JsonDocument.of(value)!.has(wanted.slice(path.length))) this.missing.delete(wanted);
    }
  }

  /** Passes the opening bracket or the comma before a member. False at the closing bracket, which it passes too. */
  private async nextMember(count: number, closer: number): Promise<boolean> {
    if (count === 0) this.at++;
    const byte = await this.peek();
    if (count === 0 && byte !== closer) return true;
    if (byte !== closer && byte !== COMMA) throw new NotJson();
    this.at++;
    return byte === COMMA;
  }

  /** Passes a key and its colon, and gives the key as JSON. */
  private async key(): Promise<string> {
    const key = (await this.peek()) === QUOTE ? await this.take(LIMITS.recordBytes) : undefined;
    if (!key || (await this.peek()) !== COLON) throw new NotJson();
    this.at++;
    return key.toString();
  }

  /** Passes the value ahead and gives it, unless it is longer than `maxBytes`. */
  private async take(maxBytes: number): Promise<Buffer | undefined> {
    for (;;) {
      const { bytes, at } = this;
      const stop = Math.min(bytes.length, at + maxBytes + 1);
      const end = this.scanner.scan(bytes, at, stop);
      const isAtEnd = this.isLast && stop === bytes.length;
      // A number at the very end may go on in the next chunk.
      if (end >= 0 && (end < stop || isAtEnd)) {
        this.at = end;
        return bytes.subarray(at, end);
      }
      if (end < 0 && (end !== INCOMPLETE || isAtEnd)) throw new NotJson();
      if (stop - at > maxBytes) return undefined;
      await this.readOn();
    }
  }

  private async peek(): Promise<number> {
    while ((this.at = skipSpace(this.bytes, this.at)) === this.bytes.length) {
      if (this.isLast) return END;
      await this.readOn();
    }
    return this.bytes[this.at]!;
  }

  /** At least doubles the unread bytes, which keeps the time for a long value linear. */
  private async readOn(): Promise<void> {
    const unread = this.bytes.subarray(this.at);
    const pieces: Buffer[] = [unread];
    for (let added = 0; added <= unread.length && !this.isLast;) {
      const next = await this.source.next();
      this.isLast = next.done === true;
      if (next.done) break;
      pieces.push(next.value);
      added += next.value.length;
    }
    this.bytes = Buffer.concat(pieces);
    this.at = 0;
  }
}
