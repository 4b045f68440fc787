const XSI = "http://www.w3.org/2001/XMLSchema-instance";
const DECLARATION = "xmlns:";

/** Whether `NilReader` has to see an element that has this attribute. */
export function bearsOnNil(attribute: string): boolean {
  return attribute.endsWith(":nil") || attribute.startsWith(DECLARATION);
}

/** Undefined for a value that is no boolean of XML Schema. */
export function parseNil(value: string): boolean | undefined {
  if (/^\s*(true|1)\s*$/i.test(value)) return true;
  return /^\s*(false|0)\s*$/i.test(value) ? false : undefined;
}

/** Finds `xsi:nil`, under whichever prefix is bound to its namespace. */
export class NilReader {
  /** For each prefix, the declarations in scope, innermost last. Fragments often use `xsi` and never declare it. */
  private readonly bindings = new Map<string, boolean[]>([["xsi", [true]]]);
  private readonly scopes: { depth: number; prefixes: string[] }[] = [];

  /** Says whether an element is nil, and which of its attributes are data. */
  open(depth: number, all: Record<string, string>): { isNil: boolean; attributes: [string, string][] } {
    const attributes = Object.entries(all);
    this.declare(depth, attributes);
    const marker = attributes.find(([name]) => this.isXsi(name, "nil"));
    const isNil = marker && parseNil(marker[1]);
    if (isNil === undefined) return { isNil: false, attributes };

    // A nil element has no content, so its `xsi:type` and namespace declarations are dropped.
    const isData = ([name, value]: [string, string]): boolean =>
      isNil
        ? name !== "xmlns" && !name.startsWith(DECLARATION) && !this.isXsi(name, "type")
        : !(name.startsWith(DECLARATION) && value === XSI);
    return { isNil, attributes: attributes.filter((attribute) => attribute !== marker && isData(attribute)) };
  }

  close(depth: number): void {
    const { scopes } = this;
    if (scopes.length === 0 || scopes[scopes.length - 1]!.depth !== depth) return;
    for (const prefix of scopes.pop()!.prefixes) {
      const declarations = this.bindings.get(prefix)!;
      declarations.pop();
      if (declarations.length === 0) this.bindings.delete(prefix);
    }
  }

  /** The prefixes that are bound to the namespace of `xsi` at present, each before a space. */
  xsiPrefixes(): string {
    const bound = [...this.bindings].filter(([, declarations]) => declarations.at(-1));
    return bound.map(([prefix]) => `${prefix} `).join("");
  }

  private declare(depth: number, attributes: [string, string][]): void {
    const prefixes: string[] = [];
    for (const [name, value] of attributes) {
      if (!name.startsWith(DECLARATION)) continue;
      const prefix = name.slice(DECLARATION.length);
      this.bindings.set(prefix, [...(this.bindings.get(prefix) ?? []), value === XSI]);
      prefixes.push(prefix);
    }
    if (prefixes.length > 0) this.scopes.push({ depth, prefixes });
  }

  private isXsi(name: string, localName: string): boolean {
    const [prefix = "", local] = name.split(":");
    return local === localName && this.bindings.get(prefix)?.at(-1) === true;
  }
}
